"""Time and peak memory for an API of 5,000 operations, as ratios to one of 500.

The work is what a plan does: render the document, then compare it with a live config.
"""

import time
import tracemalloc

from rampway.api import Backend, Source, differences, render

SMALL, LARGE = 500, 5000
TARGET = 12

HEAD = """\
swagger: "2.0"
info: {title: Large, version: 1.0.0}
securityDefinitions:
  key: {type: apiKey, name: key, in: query}
definitions:
  Thing: {type: object, properties: {id: {type: string}}}
paths:
"""
OPERATION = """\
  /things#/{id}:
    get:
      operationId: getThing#
      description: Reads one thing of kind #.
      security: [key: []]
      x-google-backend:
        address: ${BACKEND}/things#
      parameters:
        - {name: id, in: path, required: true, type: string}
      responses:
        200:
          description: The thing.
          schema: {$ref: "#/definitions/Thing"}
"""


def source(operations: int) -> Source:
    paths = (OPERATION.replace("#", str(n), 4) for n in range(operations))
    return Source("large.yaml", HEAD + "".join(paths), None, {"BACKEND": "${backend_url}"})


def plan(api: Source) -> None:
    name = "large.endpoints.acme.cloud.goog"
    live = render(api, name=name, backend=Backend("https://old.example.com"))
    wanted = render(api, name=name, backend=Backend("https://new.example.com"))
    if not differences(live.files, wanted):
        raise SystemExit("The change of backend was not seen.")


def seconds(operations: int) -> float:
    """Small APIs are repeated, so that both sizes meet the machine's noise for as long."""
    api, repeats = source(operations), LARGE // operations
    start = time.process_time()
    for _ in range(repeats):
        plan(api)
    return (time.process_time() - start) / repeats


def megabytes(operations: int) -> float:
    api = source(operations)
    tracemalloc.start()
    plan(api)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6
