# Small members of timm's main families, with random weights. Needs the timm extra.
models:
  convnext_atto: {timm: convnext_atto}
  deit_tiny_patch16_224: {timm: deit_tiny_patch16_224}
  efficientnet_b0: {timm: efficientnet_b0}
  ghostnet_050: {timm: ghostnet_050}
  mixer_s32_224: {timm: mixer_s32_224}
  mobilenetv3_small_100: {timm: mobilenetv3_small_100}
  mobilevit_xxs: {timm: mobilevit_xxs}
  regnety_002: {timm: regnety_002}
  resnet18: {timm: resnet18}
  vit_tiny_patch16_224: {timm: vit_tiny_patch16_224}
  densenet121: {timm: densenet121}
  swin_tiny_patch4_window7_224: {timm: swin_tiny_patch4_window7_224}
