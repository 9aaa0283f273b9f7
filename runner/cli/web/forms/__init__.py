"""What the two forms ask for, and how their values become commands. Nothing here imports Gradio."""
