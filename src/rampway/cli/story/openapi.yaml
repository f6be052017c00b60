swagger: "2.0"
info: {title: Orders, version: "1.0"}
schemes: [https]
paths:
  /orders:
    get:
      operationId: listOrders
      responses: {"200": {description: The orders.}}
