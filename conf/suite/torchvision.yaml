# torchvision's classifiers, with random weights. Needs the timm extra, which brings torchvision.
models:
  alexnet: {torchvision: alexnet}
  convnext_tiny: {torchvision: convnext_tiny}
  efficientnet_b0: {torchvision: efficientnet_b0}
  mnasnet0_5: {torchvision: mnasnet0_5}
  mobilenet_v2: {torchvision: mobilenet_v2}
  mobilenet_v3_small: {torchvision: mobilenet_v3_small}
  regnet_x_400mf: {torchvision: regnet_x_400mf}
  resnet18: {torchvision: resnet18}
  shufflenet_v2_x0_5: {torchvision: shufflenet_v2_x0_5}
  squeezenet1_1: {torchvision: squeezenet1_1}
  densenet121: {torchvision: densenet121}
  vit_b_32: {torchvision: vit_b_32}
