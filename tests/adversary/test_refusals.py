"""What cannot work is an error with the fix, and never plain training in silence."""

from collections import OrderedDict

import pytest
import torch
from passes import closure, gradients
from torch import nn

from unhorse import FGM, PGD, VAT, Adversary, FreeLB, IAdvT, Noise, Objective, UnhorseError
from unhorse.adversary.passes.discovery import find_embedding


def embeddings(*names):
    return nn.Sequential(OrderedDict((name, nn.Embedding(2, 2)) for name in names))


@pytest.mark.parametrize("others", [[], ["pos_emb"], ["wpe", "type_embedding", "segment"]])
def test_the_word_embedding_is_found_among_others(others):
    model = nn.Sequential(nn.LayerNorm(2), embeddings(*others, "lut"))
    assert find_embedding(model, None) is find_embedding(model, "1.lut") is model[1].lut


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Adversary(nn.Linear(2, 2)), r"no nn\.Embedding.*embedding="),
        (lambda: Adversary(embeddings("source", "target")), "embeddings: source, target.*embedding="),
        (lambda: Adversary(embeddings("positions")), "embeddings: positions"),
        (lambda: Adversary(embeddings("a"), embedding="b"), "no module 'b'. Its embeddings are: a"),
        (lambda: Adversary(embeddings("a"), embedding=nn.Embedding(2, 2)), "model's own modules"),
        (lambda: Adversary(nn.EmbeddingBag(2, 2)), "EmbeddingBag pools"),
        (lambda: Adversary(nn.DataParallel(embeddings("a"))), "Use DistributedDataParallel"),
        (lambda: Adversary(torch.jit.script(embeddings("a"))), "TorchScript"),
        (lambda: Adversary(embeddings("a"), FGM), r"such as unhorse.FGM\(\)"),
        (lambda: Adversary(len), "must be a torch.nn.Module"),
        (lambda: Adversary(embeddings("post_words", "tags")), "embeddings: post_words, tags"),
        (lambda: setattr(Adversary(embeddings("a")), "objective", FGM), "such as unhorse"),
        (lambda: VAT(divergence="js"), "`divergence` must be"),
        (lambda: PGD(steps=0), "`steps` must be"),
        (lambda: FreeLB(step_size=-1), "step_size"),
        (lambda: IAdvT(neighbours=0.5), "`neighbours` must be"),
        (lambda: VAT(consistency=-1), "`consistency` must be"),
    ],
)
def test_at_once(make, message):
    with pytest.raises(UnhorseError, match=message):
        make()


def test_at_the_first_batch_before_any_gradient(network, batch):
    ids, labels = batch
    run, mask = closure(network, ids, labels), ids != 0
    cases = [
        (FGM(), lambda: network.output.bias.sum(), mask, "never called the embedding module"),
        (FGM(), run, mask[:, :4], r"shape \(3, 6, 6\) and the mask \(3, 4\)"),
        (FGM(), run, mask.T, "batch_first=False"),
        (FGM(), run, mask[0], "mask must be"),
        (FGM(), run, None, "mask must be"),
        (FGM(), lambda: network(ids), mask, "passed labels"),
        (FGM(), lambda: network(ids).sum(1), mask, "Take its mean"),
        (FGM(), run()[0], mask, "Pass it a function"),
        (FGM(), lambda: run()[0].detach(), mask, "does not depend on the embeddings"),
        (VAT(), lambda: run()[0], mask, r"\(loss, logits\)"),
        (VAT(), lambda: run()[::-1], mask, "the loss first"),
        (Noise(), lambda: run()[0].detach(), mask, "does not depend on the embeddings"),
        (FGM(), run, ~mask, "true on words"),
        (FGM(), run, mask & False, "true on words"),
    ]
    for objective, function, given, message in cases:
        with pytest.raises(UnhorseError, match=message):
            Adversary(network, objective).backward(function, mask=given)
        assert gradients(network) == {}
    adversary = Adversary(network)
    with torch.no_grad(), pytest.raises(UnhorseError, match="outside no_grad"):
        adversary.backward(run, mask=mask)
    adversary.remove()
    with pytest.raises(UnhorseError, match="was removed"):
        adversary.backward(run, mask=mask)


def test_a_direction_of_the_wrong_shape(network, batch):
    class Flat(Objective):
        def direction(self, gradient, batch):
            return gradient.sum(2)

    with pytest.raises(UnhorseError, match=r"Flat\.direction must return"):
        Adversary(network, Flat()).backward(closure(network, *batch), mask=batch[0] != 0)
