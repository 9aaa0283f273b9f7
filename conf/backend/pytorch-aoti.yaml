# torch.export, compiled ahead of time by AOTInductor. Needs a C++ compiler.
defaults: [pytorch-export-nostrict]
aot_inductor: true
