"""Routes say what they take and give, and the OpenAPI document is made from that.

A route is written so:

@api.post("/<case_id>/notes")
@documented(body=Note, replies={201: Note}, errors={404: "There is no such case."})
def add_note(case_id: str) -> tuple[dict[str, Any], int]:
    '''Add a note. The docstring's first line is the summary, and the rest the description.'''
    note = read_body(Note)
"""

import codecs
import inspect
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from importlib.metadata import version
from typing import Any, TypeVar

from flask import Flask, abort, request
from pydantic import BaseModel, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue, models_json_schema

from shared.accounts.roles import Role
from shared.records.report import NOTICE

Model = TypeVar("Model", bound=BaseModel)
View = TypeVar("View", bound=Callable[..., Any])
# A model stands for JSON. A mapping gives each media type its model, or a JSON Schema.
Content = type[BaseModel] | Mapping[str, type[BaseModel] | dict[str, Any]]

BYTES = {"type": "string", "format": "binary"}
PROBLEM = "application/problem+json"
SAFE_METHODS = {"GET", "HEAD", "OPTIONS"}
FAULTS_NAMED = 5  # in the answer to a malformed request
PATH_PARAMETER = re.compile(r"<(?:(\w+):)?(\w+)>")


class Problem(BaseModel):
    """An error, as in RFC 9457."""

    title: str
    status: int
    detail: str


@dataclass(frozen=True, kw_only=True)
class Operation:
    """What a route takes, gives and needs. It is used as a decorator, under the name `documented`."""

    replies: Mapping[int, Content | None]
    errors: Mapping[int, str] = field(default_factory=dict)  # beyond those that any route of its kind can give
    query: type[BaseModel] | None = None
    body: Content | None = None
    public: bool = False  # needs no token
    role: Role | None = None  # otherwise a viewer may read, and an operator may change
    lists_patients: bool = False  # it is then audited, like every change and every request for one case
    is_page: bool = False  # a page of the dashboard, which is not in the document

    def role_for(self, method: str) -> Role:
        """Returns the lowest role that may call the route with this HTTP method."""
        if self.role:
            return self.role
        return "viewer" if method in SAFE_METHODS else "operator"

    def __call__(self, view: View) -> View:
        """Attaches this description to a view function, and returns the function."""
        view.__dict__["operation"] = self
        return view


documented = Operation


def operation_of(view: Callable[..., Any] | None) -> Operation | None:
    """Returns the description that `documented` attached to a view function, or None."""
    return getattr(view, "operation", None)


def summary_of(view: Callable[..., Any]) -> str:
    """Returns the first line of a view's docstring, which is also its action in the audit trail."""
    return (inspect.getdoc(view) or "").partition("\n")[0].rstrip(".")


def read_query(model: type[Model]) -> Model:
    """Returns the request's query as this model, or answers 400."""
    if repeated := [name for name, values in request.args.lists() if len(values) > 1]:
        abort(400, f"`{repeated[0]}` is given more than once.")
    return _valid(lambda: model.model_validate(request.args.to_dict()))


def read_body(model: type[Model]) -> Model:
    """Returns the request's JSON body as this model, or answers 400 or 415."""
    if not request.is_json:
        abort(415, "Send JSON, with `Content-Type: application/json`.")
    body = request.get_data().removeprefix(codecs.BOM_UTF8)  # as in a file that Windows saved
    return _valid(lambda: model.model_validate_json(body, strict=True))


def refuse_unknown_fields(given: Iterable[str | None], known: Collection[str], advice: str = "") -> None:
    """Answers 400 to a form with a field that its route does not read: ignored, it would seem to have been obeyed."""
    for name in given:
        if name not in known:
            fault = f"The form has an unknown field, `{name[:100]}`." if name else "A field of the form has no name."
            abort(400, f"{fault} {advice}".strip())


def _valid(validate: Callable[[], Model]) -> Model:
    try:
        return validate()
    except ValidationError as error:
        faults = []
        for fault in error.errors()[:FAULTS_NAMED]:
            place = "".join(f"`{part}`: " for part in fault["loc"])
            faults.append(place + fault["msg"].removeprefix("Value error, "))
        abort(400, "; ".join(faults))


class _Schemas(GenerateJsonSchema):
    def field_title_should_be_set(self, _: Any) -> bool:
        return False


class _QuerySchemas(_Schemas):
    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        """A parameter may be absent, but cannot be null."""
        return self.generate_inner(schema["schema"])


def openapi_document(app: Flask) -> dict[str, Any]:
    """Returns the OpenAPI 3.1 document of the application's routes."""
    paths: dict[str, dict[str, Any]] = {}
    # Each use of a model, whose schema is replaced by a reference once all models are known.
    uses: list[tuple[tuple[Any, JsonSchemaMode], dict[str, Any]]] = []

    def media_types(content: Content | None, mode: JsonSchemaMode) -> dict[str, Any]:
        by_type = {"application/json": content} if isinstance(content, type) else content or {}
        described: dict[str, Any] = {name: {"schema": schema} for name, schema in by_type.items()}
        for entry in described.values():
            if inspect.isclass(entry["schema"]):
                uses.append(((entry["schema"], mode), entry))
        return {"content": described} if described else {}

    for rule in app.url_map.iter_rules():
        view = app.view_functions[rule.endpoint]
        operation = operation_of(view)
        if not operation or operation.is_page:
            continue
        [method] = (rule.methods or set()) - {"HEAD", "OPTIONS"}
        description = (inspect.getdoc(view) or "").partition("\n")[2]
        responses = {
            str(status): {"description": HTTPStatus(status).phrase, **media_types(content, "serialization")}
            for status, content in operation.replies.items()
        }
        for status, meaning in sorted(_errors(operation, method, bool(rule.arguments)).items()):
            responses[str(status)] = {"description": meaning, **media_types({PROBLEM: Problem}, "serialization")}
        entry: dict[str, Any] = {
            "operationId": rule.endpoint.replace(".", "_"),
            "tags": [rule.endpoint.rpartition(".")[0] or "service"],
            "summary": summary_of(view),
            "description": description.strip(),
            "parameters": _parameters(rule.rule, operation.query),
            "responses": responses,
        }
        if operation.public:
            entry["security"] = []
        if operation.body:
            entry["requestBody"] = {"required": True, **media_types(operation.body, "validation")}
        paths.setdefault(PATH_PARAMETER.sub(r"{\2}", rule.rule), {})[method.lower()] = entry

    references, definitions = models_json_schema(
        list(dict.fromkeys(key for key, _ in uses)),
        ref_template="#/components/schemas/{model}",
        schema_generator=_Schemas,
    )
    for key, use in uses:
        use["schema"] = references[key]
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Readroom",
            "version": version("readroom"),
            "description": f"An automatic first read of head CTs and dental X-rays. {NOTICE}",
        },
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": definitions.get("$defs", {}),
        },
    }


def _errors(operation: Operation, method: str, has_path_parameters: bool) -> dict[int, str]:
    """Returns the meaning of each error status that a route can answer with."""
    role = operation.role_for(method)
    common = [
        (400, "The request is malformed.", operation.query or operation.body),
        (401, "The token is missing or wrong.", not operation.public),
        (403, f"It needs the {role} role.", role != "viewer"),
        (404, "There is no such thing.", has_path_parameters),
        (413, "The request is past a limit on size.", operation.body),
        (415, "The body is of another media type.", operation.body),
        (503, "A store or a peer is down, full or busy. Retry after `Retry-After` seconds.", not operation.public),
    ]
    return {status: meaning for status, meaning, applies in common if applies} | dict(operation.errors)


def _parameters(path: str, query: type[BaseModel] | None) -> list[dict[str, Any]]:
    parameters: list[dict[str, Any]] = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "integer" if kind == "int" else "string"}}
        for kind, name in PATH_PARAMETER.findall(path)
    ]
    fields = query.model_json_schema(schema_generator=_QuerySchemas) if query else {}
    for name, schema in fields.get("properties", {}).items():
        usage = {"required": name in fields.get("required", ()), "description": schema.pop("description", "")}
        schema = {key: value for key, value in schema.items() if value is not None}
        parameters.append({"name": name, "in": "query", **usage, "schema": schema})
    return parameters
