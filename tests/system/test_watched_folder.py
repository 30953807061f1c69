"""`readroom serve` reads what is exported to a folder that its settings file names."""

from PIL import Image

from tests.support.readroom import Readroom
from tests.support.waiting import until


def test_exported_files_become_cases_and_their_names_stay_out_of_the_log(tmp_path):
    (tmp_path / "export/Doe").mkdir(parents=True)
    (tmp_path / "site.toml").write_text('watch = ["export"]\nwatch_quiet_s = 0.05\n')
    (tmp_path / "export/Doe/cut.png").write_bytes(b"\x89PNG\r\n")
    with Readroom("serve", "--config", str(tmp_path / "site.toml")) as server:
        server.start()
        Image.new("L", (40, 30), 9).save(tmp_path / "export/Doe/grey.png")

        def outcomes():
            cases = server.http("GET", "/api/v1/cases").json()["cases"]
            return {case["name"]: case["report"]["outcome"] for case in cases if case["report"]}

        until(lambda: len(outcomes()) == 2, "both cases")
        assert outcomes() == {"Doe/cut.png": "not_analysed", "Doe/grey.png": "not_analysed"}
        assert "Doe" not in server.log
