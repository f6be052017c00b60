# Rampway adds the host and the backend's address.
swagger: "2.0"
info: {title: Orders, version: "1.0"}
schemes: [https]
securityDefinitions:
  key: {type: apiKey, name: x-api-key, in: header}
paths:
  /status:
    get:
      operationId: getStatus
      responses: {"200": {description: The service is up.}}
  /orders/{id}:
    get:
      operationId: getOrder
      security: [{key: []}]
      parameters:
        - {name: id, in: path, required: true, type: string}
      responses: {"200": {description: One order.}}
