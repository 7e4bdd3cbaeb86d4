"""A fake of the Kubeflow Pipelines API, and validation of requests against its Swagger file."""

import json
import re
import uuid

import jsonschema

# The id field of each resource, and the field that holds the items in a list response.
_FIELDS_BY_RESOURCE = {
    "experiments": ("experiment_id", "experiments"),
    "runs": ("run_id", "runs"),
    "recurringruns": ("recurring_run_id", "recurringRuns"),
}


class Kubeflow:
    """A request handler for `serve_http`. Each page of a list has one item, to exercise paging.

    Attributes:
        multi_user: What the health endpoint reports.
        token: The bearer token that requests need, or None.
        requests: Every request that was received.
        stored: The created objects, by resource.
    """

    def __init__(self, multi_user=False, token=None):
        self.multi_user = multi_user
        self.token = token
        self.requests = []
        self.stored = {resource: [] for resource in _FIELDS_BY_RESOURCE}

    def __call__(self, request):
        self.requests.append(request)
        if self.token and request.headers["Authorization"] != f"Bearer {self.token}":
            return 401, {}
        resource, _, item_id = request.path.removeprefix("/apis/v2beta1/").partition("/")
        if resource == "healthz":
            return 200, {"multi_user": self.multi_user, "tag_name": "2.17.0"}
        items = self.stored[resource]
        id_field, list_field = _FIELDS_BY_RESOURCE[resource]
        if request.method == "POST":
            items.append(json.loads(request.body) | {id_field: str(uuid.uuid4())})
            return 200, items[-1]
        if request.method == "DELETE":
            items[:] = [item for item in items if item[id_field] != item_id]
            return 200, {}
        if item_id:
            return 200, next(item for item in items if item[id_field] == item_id)
        index = int(request.query.get("page_token") or 0)
        page = {list_field: items[index : index + 1]} if items else {}
        if index + 1 < len(items):
            page["next_page_token"] = str(index + 1)
        return 200, page


def assert_matches_swagger(request, swagger):
    """Assert that a request matches the Swagger definition, and has no unknown field."""
    (operation,) = (
        methods[request.method.lower()]
        for path, methods in swagger["paths"].items()
        if re.fullmatch(re.sub(r"{\w+}", "[^/:]+", path), request.path)
    )
    parameters = operation.get("parameters", [])
    assert request.query.keys() <= {parameter["name"] for parameter in parameters}
    strict_definitions = {
        name: schema | {"additionalProperties": False} if "properties" in schema else schema
        for name, schema in swagger["definitions"].items()
    }
    for parameter in parameters:
        if parameter["in"] == "body":
            schema = parameter["schema"] | {"definitions": strict_definitions}
            jsonschema.validate(json.loads(request.body), schema)
