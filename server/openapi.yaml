openapi: 3.1.0
info:
  title: Deputy REST API
  version: "1"
  license: {name: Apache-2.0, identifier: Apache-2.0}
  description: >
    A request acts for the user in X-User-Id and the conversation in X-Conversation-Id. Operators see their whole tenant.
    What is out of the caller's reach is 404. The routes under /v1 follow OpenAI's own description.
security: [{key: []}]
paths:
  /api/plans:
    parameters: [{$ref: "#/components/parameters/User"}, {$ref: "#/components/parameters/Conversation"}]
    post:
      operationId: createPlan
      summary: Create a plan. A name that is in use is 409.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Draft"}}}
      responses:
        "201": {$ref: "#/components/responses/Plan"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listPlans
      summary: List plans, newest first. Each metadata.KEY=VALUE parameter narrows the list.
      parameters:
        - {name: limit, in: query, schema: {type: integer, default: 50, maximum: 200}}
        - {name: cursor, in: query, description: The next value of the page before., schema: {type: string}}
      responses:
        "200":
          description: A page. On the last one, next is empty.
          content:
            application/json:
              schema:
                type: object
                required: [plans, next]
                properties:
                  plans: {type: array, items: {$ref: "#/components/schemas/Plan"}}
                  next: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /api/plans/{id}:
    parameters: &scoped [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/User"}, {$ref: "#/components/parameters/Conversation"}]
    get:
      operationId: getPlan
      summary: Read a plan.
      responses: &plan
        "200": {$ref: "#/components/responses/Plan"}
        default: {$ref: "#/components/responses/Error"}
    patch:
      operationId: updatePlan
      summary: Change a plan. Omitted fields stay, and metadata is merged key by key.
      parameters: [{$ref: "#/components/parameters/IfMatch"}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Patch"}}}
      responses: *plan
    delete:
      operationId: deletePlan
      summary: Delete a plan and its revisions.
      parameters: [{$ref: "#/components/parameters/IfMatch"}]
      responses:
        "204": {description: Deleted.}
        default: {$ref: "#/components/responses/Error"}
  /api/plans/{id}/revisions:
    parameters: *scoped
    get:
      operationId: listPlanRevisions
      summary: Every revision, oldest first.
      responses:
        "200":
          description: The revisions.
          content:
            application/json:
              schema:
                type: object
                required: [revisions]
                properties: {revisions: {type: array, items: {$ref: "#/components/schemas/Plan"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/plans/{id}/diff:
    parameters: *scoped
    get:
      operationId: diffPlan
      summary: Compare two versions.
      parameters:
        - {name: from, in: query, description: "By default the last approved version, else the one before.", schema: {type: integer}}
        - {name: to, in: query, description: By default the newest version., schema: {type: integer}}
      responses:
        "200":
          description: A unified diff of the title and content.
          content:
            application/json:
              schema:
                type: object
                required: [from, to, unified]
                properties: {from: {type: integer}, to: {type: integer}, unified: {type: string}}
        default: {$ref: "#/components/responses/Error"}
  /api/plans/{id}/watch:
    parameters: *scoped
    get:
      operationId: watchPlan
      summary: Follow a plan.
      parameters: [{name: Last-Event-ID, in: header, description: Resume after this revision., schema: {type: integer}}]
      responses:
        "200":
          description: The current plan, then each change, with the revision as the event id. An event named "deleted" ends it.
          content: {text/event-stream: {schema: {$ref: "#/components/schemas/Plan"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/plans/{id}/restore:
    parameters: *scoped
    post:
      operationId: restorePlan
      summary: Bring back an earlier version as a new one.
      requestBody: {$ref: "#/components/requestBodies/Version"}
      responses: *plan
  /api/plans/{id}/approve:
    parameters: *scoped
    post:
      operationId: approvePlan
      summary: Approve a version. One that is stale or already decided is 409.
      requestBody: {$ref: "#/components/requestBodies/Version"}
      responses: *plan
  /api/plans/{id}/reject:
    parameters: *scoped
    post:
      operationId: rejectPlan
      summary: Reject a version. One that is stale or already decided is 409.
      requestBody: {$ref: "#/components/requestBodies/Version"}
      responses: *plan
components:
  securitySchemes:
    key: {type: http, scheme: bearer}
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string}}
    User: {name: X-User-Id, in: header, schema: {type: string}}
    Conversation: {name: X-Conversation-Id, in: header, schema: {type: string}}
    IfMatch: {name: If-Match, in: header, description: An ETag. A stale one is 412., schema: {type: string}}
  requestBodies:
    Version:
      required: true
      content:
        application/json:
          schema:
            type: object
            required: [version]
            additionalProperties: false
            properties: {version: {type: integer, minimum: 1}, reason: {type: string}}
  responses:
    Plan:
      description: The plan.
      headers: {ETag: {description: "The revision, quoted.", schema: {type: string}}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Plan"}}}
    Error:
      description: A refusal or a failure.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Metadata:
      type: object
      description: Any JSON values, up to 64 KiB. Null removes a key. Of the approval keys, only approval "pending" can be written.
    Draft:
      type: object
      additionalProperties: false
      properties:
        name: {type: string, description: "Unique for the user, and fixed. It stands in for a missing title."}
        title: {type: string}
        content: {type: string, description: Up to 512 KiB.}
        metadata: {$ref: "#/components/schemas/Metadata"}
    Patch:
      type: object
      additionalProperties: false
      properties:
        title: {type: [string, "null"]}
        content: {type: [string, "null"]}
        metadata: {$ref: "#/components/schemas/Metadata"}
    Plan:
      type: object
      additionalProperties: false
      required: [id, name, title, content, version, revision, metadata, approved, author, createdAt, updatedAt]
      properties:
        id: {type: string}
        name: {type: string}
        title: {type: string}
        content: {type: string}
        version: {type: integer, description: Rises when the title or content changes.}
        revision: {type: integer, description: Rises at every change.}
        metadata: {$ref: "#/components/schemas/Metadata"}
        approved: {type: boolean, description: This very version is approved.}
        author: {type: string}
        user: {type: string}
        conversation: {type: string}
        createdAt: {type: string, format: date-time}
        updatedAt: {type: string, format: date-time}
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [message, type, code]
          properties: {message: {type: string}, type: {type: string}, code: {type: string}}
        current: {$ref: "#/components/schemas/Plan"}
