"""Importing this gives a server transformers as a folder without PyTorch has it, so that their memory is the same."""

from runner.pipeline.libraries import import_transformers_without_torch

import_transformers_without_torch()
