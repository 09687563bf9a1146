def note_of(result, code):
    """The sentences of a result's notes that have this code. There must be one."""
    assert code in result.note_codes, result.notes
    return " ".join(note for note in result.notes if note.code == code)
