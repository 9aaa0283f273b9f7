"""Results on the Hugging Face Hub, as a dataset."""
