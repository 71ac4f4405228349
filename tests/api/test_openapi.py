"""What a generator of clients needs of the OpenAPI document."""

import json
import re
from collections import Counter

import pytest


@pytest.fixture
def document(api):
    return api.http.get("/openapi.json").json()


def test_operations_have_plain_ids_of_their_own(document):
    ids = Counter(o["operationId"] for path in document["paths"].values() for o in path.values())
    assert [id for id in ids if ids[id] > 1 or not re.fullmatch("[a-z]+(_[a-z]+){0,5}", id)] == []
    assert {"run_workflow", "get_script", "operation_log", "operation_log_in_project"} <= {*ids}


def test_schemas_have_plain_names_that_are_their_titles(document):
    schemas = document["components"]["schemas"]
    for name, schema in schemas.items():
        assert re.fullmatch("[A-Z][A-Za-z0-9]+", name) and schema["title"] == name
    assert {"RunViewPage", "ScheduleInput", "Submit", "BatchSubmit"} <= schemas.keys()
    assert set(re.findall('"#/components/schemas/([^"]+)', json.dumps(document))) <= schemas.keys()
    assert schemas["ProblemDetails"]["properties"]["title"] == {"type": "string"}


def test_a_generated_client_has_no_default_to_send_unasked(document):
    schemas = document["components"]["schemas"]
    fields = [field for each in schemas.values() for field in each.get("properties", {}).values()]
    assert not [field for field in fields if "default" in field]
    assert 'Default: `"all"`.' in schemas["TaskEntryInput"]["properties"]["catch_up"]["description"]


def test_a_file_goes_both_ways_as_bytes(document):
    path = "/api/v1/projects/{project}/resources/{name}"
    sent = document["paths"][path]["put"]["requestBody"]
    received = document["paths"][f"{path}/content"]["get"]["responses"]["200"]
    binary = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    assert sent["content"] == received["content"] == binary
