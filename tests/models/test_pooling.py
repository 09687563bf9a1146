from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import conv1d

from unhorse.models.encoders.pooling import responses_to, strongest


@pytest.mark.parametrize("by_hand", [True, False], ids=["CPU", "as on a GPU"])
@given(
    st.lists(st.integers(1, 7), min_size=1, max_size=4),
    st.integers(1, 5),
    st.integers(1, 3),
    st.integers(1, 3),
)
def test_peaks_and_gradients_equal_those_of_each_text_alone(by_hand, lengths, span, width, filters):
    torch.manual_seed(sum(lengths))
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    embeddings = torch.randn(*mask.shape, width, dtype=torch.double, requires_grad=True)
    weight = torch.randn(filters, width, span, dtype=torch.double, requires_grad=True)
    real = embeddings * mask[:, :, None]
    with patch("unhorse.models.encoders.pooling._by_hand", return_value=by_hand):
        found = strongest(responses_to(real, weight), real, weight, mask)
    expected = torch.stack(
        [
            conv1d(embeddings[row, :length].T, weight, padding=span - 1).amax(1)
            for row, length in enumerate(lengths)
        ]
    )
    torch.testing.assert_close(found, expected)
    pull = torch.randn_like(found)
    torch.testing.assert_close(
        *(torch.autograd.grad(one, (embeddings, weight), pull) for one in (found, expected))
    )
