from hypothesis import given, settings
from hypothesis import strategies as st

from shared.printable import printable


def test_only_what_cannot_be_shown_is_escaped():
    assert printable("Zoë's \\ 山田\x1b[2J\n\udcff.dcm") == "Zoë's \\ 山田\\x1b[2J\\n\\udcff.dcm"


@settings(derandomize=True)
@given(st.text(st.characters()))
def test_any_text_becomes_printable_and_stays_so(text):
    assert printable(text).isprintable()
    assert printable(printable(text)) == printable(text)
