"""Someone at the dashboard, without a real browser."""

import re

from shared.accounts import users

PASSWORD = "a long enough password"


class Browser:
    def __init__(self, doors, address="127.0.0.1"):
        self.client = doors.http.application.test_client()
        self.client.environ_base["REMOTE_ADDR"] = address

    @property
    def csrf(self):
        return re.search(r'name="csrf" content="(\w+)"', self.client.get("/sign-in").text)[1]

    def submit(self, path, **fields):
        return self.client.post(path, data={"csrf": self.csrf, **fields})

    def call(self, method, path, **options):
        """As a page's script calls the API."""
        return self.client.open(path, method=method, headers={"X-CSRF-Token": self.csrf}, **options)

    def text_of(self, path):
        """A page's words, without its markup."""
        return " ".join(re.sub(r"<[^>]*>", " ", self.client.get(path).text).split())

    def sign_in(self, name, password=PASSWORD, path="/sign-in"):
        return self.submit(path, name=name, password=password)

    @property
    def is_signed_in(self):
        return self.client.get("/").status_code == 200


def signed_in(doors, name, role):
    users.add_user(doors.database, name, role, PASSWORD)
    browser = Browser(doors)
    assert browser.sign_in(name).status_code == 303
    return browser
