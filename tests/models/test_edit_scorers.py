import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from unhorse.models.encoders import cnn, lstm
from unhorse.models.networks import Architecture, Network


@pytest.mark.parametrize("kind", ["lstm", "cnn"])
@given(
    lengths=st.lists(st.integers(1, 14), min_size=1, max_size=4),
    edits=st.integers(1, 30),
    seed=st.integers(0, 99),
)
def test_edited_logits_equal_the_plain_forward_pass(kind, lengths, edits, seed):
    torch.manual_seed(seed)
    network, lengths = Network(Architecture(kind, 12, 3, 4, 5)).double().eval(), torch.tensor(lengths)
    ids = torch.randint(1, 12, (len(lengths), int(lengths.max())))
    ids[torch.arange(ids.shape[1]) >= lengths[:, None]] = 0
    rows, words = torch.randint(len(ids), (edits,)), torch.randint(1, 12, (edits,))
    places = (torch.rand(edits) * lengths[rows]).long()
    edited = ids[rows].scatter(1, places[:, None], words[:, None])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr({"cnn": cnn, "lstm": lstm}[kind], "_EDITS_AT_ONCE", 7)
        torch.testing.assert_close(
            network.encoder.edit_scorer(network)(ids, rows, places, words), network(edited)
        )
    torch.testing.assert_close(network.encoder.edit_scorer(network).unedited(edited), network(edited))
