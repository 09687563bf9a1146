"""FGM's formula for any model, to check a training library's step against."""

import torch


def fgm_loss(embedding, run, masks, strength):
    """Return FGM's loss. `run` calls `embedding` with gradients once for each of `masks`, in their order."""
    clean = []

    def keep(module, inputs, output):
        if torch.is_grad_enabled():
            clean.append(output if output.requires_grad else output.requires_grad_())
            return output.clone()
        return None

    with embedding.register_forward_hook(keep):
        loss = run()
    steps = []
    for x, slope, mask in zip(clean, torch.autograd.grad(loss, clean, retain_graph=True), masks, strict=True):
        x, slope = x.detach() * mask[:, :, None], slope * mask[:, :, None]
        lengths = [one.norm(dim=(1, 2), keepdim=True) for one in (x, slope)]
        steps.append(strength * lengths[0] * slope / lengths[1].clamp(min=1e-30))
    with embedding.register_forward_hook(lambda _, __, x: x + steps.pop(0) if torch.is_grad_enabled() else x):
        return (loss + run()) / 2


def after_sgd(model, loss, rate=0.1):
    """Return the trained parameters as one step down the loss would leave them."""
    trained = {name: one for name, one in model.named_parameters() if one.requires_grad}
    slopes = torch.autograd.grad(loss, list(trained.values()), materialize_grads=True, allow_unused=True)
    return {
        name: one.detach() - rate * slope for (name, one), slope in zip(trained.items(), slopes, strict=True)
    }


def trained_weights(model):
    return {name: one.detach() for name, one in model.named_parameters() if one.requires_grad}
