# torch.export without TorchDynamo's analysis: it traces the Python that runs.
defaults: [pytorch-export]
strict: false
