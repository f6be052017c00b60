import pytest

from tests.support.api_documents import RESPONSES, VERSION3, document, problems, rendered

SCHEMES = """\
securityDefinitions:
  key: {type: apiKey, in: header, name: X-API-Key}
  odd: {type: apiKey, in: header, name: Authorization}
  basic: {type: basic}
  jwt: {type: oauth2, x-google-issuer: a, x-google-audiences: a}
  other: {type: oauth2, x-google-issuer: b, x-google-audiences: b}"""
ID = "parameters: [{name: id, in: path, required: true, type: string}]"


def backend(fields):
    return document(f"x-google-backend: {{{fields}}}")


def provider(fields, top=""):
    return document(f"securityDefinitions: {{j: {{type: oauth2, {fields}}}}}\n{top}")


def parameter(fields):
    return document(operation=f"parameters: [{{name: p, {fields}}}]")


def second(path, fields):
    return f"  {path}:\n    get: {{{fields}, {RESPONSES}}}\n"


REFUSED = [
    (document(path="/orders/"), 5, "trailing slash"),
    (document(path="orders"), 5, "start with a slash"),
    (document(path="/orders/{id}.json", operation=ID), 5, "whole segment"),
    (document(path="/orders/{id}"), 6, "id is not declared"),
    (document(path="/o/{id=**}", operation=ID, head=VERSION3), 5, "x-google-parameter"),
    (document().replace("operationId", "summary"), 6, "operationId"),
    (document() + second("/b", "operationId: Li-st"), 11, "duplicate"),
    (document("", ID, path="/{id}") + second("/{id=*}", f"operationId: b, {ID}"), 11, "same req"),
    (document().replace(RESPONSES, ""), 6, "no responses"),
    (document().replace("description: OK", ""), 8, "description"),
    (document(operation="secuirty: []"), 9, "Did you mean security?"),
    (parameter("in: query, type: object"), 9, "type object"),
    (parameter("in: formData, type: file"), 9, "type file"),
    (parameter("in: body, schema: {type: array}"), 9, "array"),
    (parameter("in: body, schema: {$ref: other.yaml}"), 9, "external"),
    (document(SCHEMES, "security: [key: [], jwt: []]"), 14, "alternative"),
    (document(SCHEMES, "security: [{jwt: [], other: []}]"), 14, "two JWTs"),
    (document("security: [nobody: []]", head=VERSION3), 3, "not defined"),
    (document(operation="x-google-quota: {metricCosts: {reads: 1}}"), 9, "'reads'"),
    (document(operation="x-google-quota: {reads: 1}", head=VERSION3), 9, "'reads'"),
    (document("x-google-allow: all", head=VERSION3), 3, "OpenAPI 3"),
    (document("x-google-backend: nowhere", head=VERSION3), 3, "name of an entry"),
    (document("servers: [x-google-endpoint: {}, x-google-endpoint: {}]", head=VERSION3), 3, "one"),
    (backend("address: 'http://a.example', protocol: h2"), 3, "https"),
    (backend("address: a.example"), 3, "not a URL"),
    (backend("address: '${backend_url}.example'"), 3, "Only a path"),
    (backend("deadline: 30s"), 3, "seconds"),
    (backend("path_translation: APPEND"), 3, "APPEND_PATH_TO_ADDRESS"),
    (backend("jwt_audience: a, disable_auth: true"), 3, "exclude"),
    (backend("adress: 'https://a.example'"), 3, "Did you mean address?"),
    (document().replace('"2.0"', "3.0"), 1, "2.0"),
    ("type: google.api.Service", 1, "gateway.grpc"),
    ("name: orders", None, "not an OpenAPI document"),
    ("", None, "empty"),
]


@pytest.mark.parametrize(("text", "line", "said"), REFUSED, ids=[case[2] for case in REFUSED])
def test_what_endpoints_rejects_is_refused(text, line, said):
    (problem,) = problems(text)
    assert (problem.file, problem.line) == ("api.yaml", line)
    assert said in str(problem)


def test_every_problem_is_listed_in_line_order():
    text = document("x-google-backend: {address: $URL}", "bogus: 1", path="/a/")
    assert [problem.line for problem in problems(text)] == [3, 5, 9]


UNFILLED = [
    *((backend(f"address: {form}"), "K_1") for form in ("${K_1}", "$K_1", "{{K_1}}", "<K_1>")),
    (backend("address: %BACKEND%"), "BACKEND"),
    (backend("address: BACKEND_APP_URL"), "BACKEND_APP_URL"),
    (backend("address: 'https://hello-HASH-uc.a.run.app'"), "HASH"),
    (backend("address: 'https://us-central1-MY-PROJECT.example'"), "MY-PROJECT"),
    (backend("deadline: ${seconds}"), "seconds"),
    (provider("x-google-issuer: 'https://a.example/YOUR-PROJECT-ID'"), "YOUR-PROJECT-ID"),
    (provider("x-google-issuer: 'https://a.example/{project}'"), "{project}"),
    (provider("x-google-issuer: a, x-google-jwks_uri: KEYS"), "KEYS"),
    (provider("x-google-issuer: a, x-google-audiences: 'b,GATEWAY'", "host: GATEWAY"), "GATEWAY"),
    (document("basePath: /${version}"), "version"),
]


@pytest.mark.parametrize(("text", "key"), UNFILLED, ids=[case[1] for case in UNFILLED])
def test_an_unfilled_placeholder_is_refused_with_the_variable_to_set(text, key):
    (problem,) = problems(text)
    assert problem.line == 3
    assert f"Give {key} a value under gateway.vars" in problem.cure


@pytest.mark.parametrize(
    "text",
    [
        document(operation="description: Send <token> as ${HEADER} to YOUR_URL, 5%OFF%"),
        document(operation=ID, path="/orders/{id}:cancel"),
        document(operation=ID, path="/files/{id=**}"),
        document(
            "parameters: {a/b: {name: id, in: path, type: string}}",
            "parameters: [$ref: '#/parameters/a~1b']",
            path="/{id}",
        ),
        document() + second("/b", "operationId: li_st"),
        document("definitions: {A: {example: {$ref: elsewhere}}}"),
        backend("address: '${backend_url}/caf%C3%A9t%C3%A9/$metadata/{id}/API_V2'"),
    ],
)
def test_what_only_looks_wrong_passes(text):
    assert rendered(text).warnings == ()


@pytest.mark.parametrize(
    ("security", "protected", "warning"),
    [
        ("[key: []]", True, None),
        ("[{key: [], jwt: []}]", True, None),
        ("[jwt: [], other: []]", True, None),
        ("[]", False, None),
        ("[key: [], {}]", False, None),
        ("[odd: []]", False, "ignores this API key"),
        ("[basic: []]", False, "names no JWT issuer"),
        ("[nobody: []]", False, "not defined"),
    ],
)
def test_a_route_is_protected_only_by_what_is_enforced(security, protected, warning):
    config = rendered(document(f"{SCHEMES}\nsecurity: [key: []]", f"security: {security}"))
    assert config.routes[0].needs_credentials is protected
    assert [warning in said for said in config.warnings] == ([True] if warning else [])


def test_what_endpoints_ignores_is_a_warning():
    text = document("definitions: {A: {$ref: '#/definitions/B'}}") + "    x-google-backend: {}\n"
    on_a_path, dangling, variable = rendered(text, SPARE="x").warnings
    assert on_a_path.startswith("api.yaml:10:") and "ignores a backend on a path" in on_a_path
    assert dangling.startswith("api.yaml:3:") and "#/definitions/B is not defined" in dangling
    assert "SPARE matches nothing" in variable
