import re
from urllib.parse import urlsplit

import pytest

from unhorse.text.evasions.rewrites import rewrites


def rewritten(text):
    """Return every text that one rewrite makes, but for those that only append."""
    offers = [(span, new) for span, options in rewrites(text) for new in options if span[0] < len(text)]
    return {text[:start] + new + text[end:] for (start, end), new in offers}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("my Favorite", "my Favourite"),
        ("THE CENTER", "THE CENTRE"),
        ("we realized", "we realised"),
        ("I don't know", "I do not know"),
        ("Can't stop", "Cannot stop"),
        ("it won't do", "it will not do"),
        ("I'm here", "I am here"),
        ("It's a hit", "It is a hit"),
        ("YOU'VE BEEN PICKED", "YOU HAVE BEEN PICKED"),
        ("John's hat", "John’s hat"),
        ('a "b c', "a “b c"),
        ('a b" c', "a b” c"),
        ("slow - very slow", "slow – very slow"),
        ("well... no", "well… no"),
        ("really?", "really??"),
        ("stop!", "stop!!"),
    ],
)
def test_a_rewrite_goes_both_ways(one, other):
    assert other in rewritten(one)
    assert one in rewritten(other)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("i do n't care", {"i do not care"}),
        ("we ca n't go", {"we cannot go"}),
        ("it 's a hit", {"it is a hit"}),
        ("the film 's plot", set()),
        ("John's a fan", {"John’s a fan"}),
        ("it's been fun", {"it’s been fun"}),
        ("don't you", {"don’t you"}),
        ("he'd left", {"he’d left"}),
        ("there it is", set()),
        ("as dull as it is long", set()),
        ("we have two", set()),
        ("check the tire", set()),
        ("from 3 - 5", set()),
        ("a fine film .", {"a fine film"}),
        ('<p class="color">', set()),
        ("see example.com/color...it's", set()),
    ],
)
def test_nothing_else_is_rewritten(text, expected):
    assert rewritten(text) == expected


def test_the_end_takes_a_full_stop_an_emoji_or_a_link_to_example_com():
    for text in ["hello", "see you", "Guten Tag", "привет", "call me"]:
        stop, *others = dict(rewrites(text))[len(text), len(text)]
        links = [new.strip() for new in others if len(new) > 2]
        assert stop == "."
        assert all(new[0] == " " for new in others)
        assert len(others) > len(links) > 0
        hosts = {urlsplit(re.sub("^www.", "//", link)).hostname for link in links}
        assert hosts == {"example.com"}
    assert "." not in dict(rewrites("example.com"))[11, 11]
    assert rewrites(" ") == []
