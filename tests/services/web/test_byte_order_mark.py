import codecs

from shared.models.folder import Models


def test_a_json_body_may_start_with_a_byte_order_mark(doors):
    def answer(body):
        return doors.http.post("/api/v1/deletions", data=body, content_type="application/json")

    plain, marked = (answer(mark + b'{"patient_id": "nobody"}') for mark in (b"", codecs.BOM_UTF8))
    assert plain.status_code != 400
    assert (marked.status_code, marked.json) == (plain.status_code, plain.json)


def test_so_may_a_replacement_model(tmp_path):
    shipped = Models().read("dental_rules.json")
    (tmp_path / "dental_rules.json").write_bytes(codecs.BOM_UTF8 + shipped)
    assert Models(tmp_path).read("dental_rules.json") == shipped
