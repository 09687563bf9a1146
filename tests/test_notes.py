import copy
import pickle

from unhorse.notes import Note
from unhorse.results import Noted

NOTE = Note("empty-texts", "One row has no text.")


def test_a_notes_code_outlives_json_and_pickles():
    record = Noted(notes=[NOTE.about("a.csv")])
    assert record.model_dump() == {"notes": ["a.csv: One row has no text."], "note_codes": ["empty-texts"]}
    stored = Noted.model_validate_json(record.model_dump_json())
    for again in (stored, pickle.loads(pickle.dumps(record)), copy.deepcopy(record)):
        assert again.model_dump() == record.model_dump()


def test_a_note_of_an_earlier_release_has_no_code():
    assert Noted.model_validate({"notes": ["One row has no text."]}).note_codes == [""]
