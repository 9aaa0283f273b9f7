# PyTorch with torch.compile. Compiling counts in first_call_s.
defaults: [pytorch]
torch_compile: true
