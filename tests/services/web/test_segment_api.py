import base64
import io
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import requests
from PIL import Image
from werkzeug.serving import make_server

from services.runtime.teacher import SiteTeacher
from services.toolbox.uploads import describe_methods, segment_upload
from services.web.app import create_app
from services.web.segment_api import segment_blueprint
from shared.cases.database import Database
from shared.objects import open_store
from shared.settings import Settings
from tests.three_levels import encoded, three_levels

GREY, TRUTH = three_levels(8, 64)
TOKEN = {"Authorization": "Bearer secret"}


@contextmanager
def serving(folder, segment):
    settings = Settings(data_dir=folder, api_token="secret")
    database = Database(settings.database)
    database.migrate()
    store = open_store(settings.store)
    app = create_app(settings, database, store, SiteTeacher(database, store, settings.models))
    app.register_blueprint(segment_blueprint(segment, describe_methods))
    server = make_server("127.0.0.1", 0, app, threaded=True)
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.port}/api/v1"
    finally:
        server.shutdown()
        thread.join()


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("data"), segment_upload) as url:
        yield url


def post(api, fields, headers=TOKEN, **files):
    return requests.post(f"{api}/segment", fields, files=files or {"file": encoded(GREY)}, headers=headers, timeout=90)


def test_every_listed_method_segments(api):
    methods = requests.get(f"{api}/methods", headers=TOKEN, timeout=9).json()["methods"]
    assert len(methods) == 18
    for method in methods:
        answer = post(api, {"method": method["name"]}).json()
        labels = np.asarray(Image.open(io.BytesIO(base64.b64decode(answer["labels_png"]))))
        assert labels.max() + 1 == len(answer["centres"])
        assert "clusters" not in method["options"] or (labels == TRUTH).mean() > 0.99


def test_a_prior_and_a_png_for_an_answer(api):
    prior = encoded(np.minimum(TRUTH + 1, 2))
    answer = post(api, {"method": "bayes"}, {**TOKEN, "Accept": "image/png"}, file=encoded(GREY), prior=prior)
    assert (np.asarray(Image.open(io.BytesIO(answer.content))) == (TRUTH > 0)).mean() > 0.99


def test_it_needs_the_token(api):
    assert post(api, {"method": "fcm"}, {}).status_code == 401
    assert requests.get(f"{api}/methods", timeout=9).status_code == 401


@pytest.mark.parametrize(
    ("fields", "files", "cause"),
    [
        ({}, {}, "send `method`"),
        ({"method": "fcm"}, {"image": b"x"}, "field `file`"),
        ({"method": "fcm"}, {"file": b"not a picture"}, "not a readable"),
        ({"method": "fcm", "cluster": "3"}, {}, "no option 'cluster'"),
        ({"method": "sobel", "clusters": "3"}, {}, "takes no --clusters"),
        ({"method": "fcm", "clusters": "17"}, {}, "at most 16 clusters"),
        ({"method": "ssfc-fsai", "m": "3"}, {"file": encoded(np.tile(GREY, (8, 8)))}, "reduce it"),
        ({"method": "dynamic", "tile": "8"}, {"file": encoded(np.zeros((1200, 1200), bool))}, "1,280,000 pixels"),
        ({"method": "otsu"}, {"file": encoded(np.zeros((4001, 4000), bool))}, "16,000,000 pixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(api, fields, files, cause):
    answer = post(api, fields, **files)
    assert answer.status_code == 422
    assert cause in answer.json()["detail"]


def test_one_runs_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr("services.web.segment_api.WAIT_S", 0)
    started, may_finish = threading.Event(), threading.Event()

    def held_up(*arguments):
        started.set()
        may_finish.wait(30)
        return segment_upload(*arguments)

    with serving(tmp_path, held_up) as api, ThreadPoolExecutor() as pool:
        first = pool.submit(post, api, {"method": "fcm"})
        assert started.wait(30)
        assert post(api, {"method": "fcm"}).status_code == 503
        may_finish.set()
        assert first.result().status_code == post(api, {"method": "fcm"}).status_code == 200


def test_the_form_works_as_the_apis_page_sends_it(api):
    assert post(api, {"method": "otsu", "prior": ""}).status_code == 200
