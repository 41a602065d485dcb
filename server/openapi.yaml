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
      summary: Delete a plan and its revisions from view.
      parameters:
        - {$ref: "#/components/parameters/IfMatch"}
        - {name: erase, in: query, description: Destroy its records and the traces that can quote it. This works on a deleted plan and a full store too., schema: {type: boolean}}
      responses:
        "200":
          description: It is erased, and its text may be left in other things.
          content: {application/json: {schema: {type: object, required: [left], properties: {left: {type: array, items: {type: string}}}}}}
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
  /api/plans/{id}/steps/{step}:
    parameters:
      - {$ref: "#/components/parameters/User"}
      - {$ref: "#/components/parameters/Conversation"}
      - {name: id, in: path, required: true, schema: {type: string}}
      - {name: step, in: path, required: true, description: The step's id or its number from 1., schema: {type: string}}
    patch:
      operationId: setStep
      summary: Set a step's status. It raises the revision, never the version.
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [status], properties: {status: {$ref: "#/components/schemas/PlanStepStatus"}}}}}
      responses: *plan
  /api/approvals:
    parameters: [{$ref: "#/components/parameters/User"}, {$ref: "#/components/parameters/Conversation"}]
    get:
      operationId: listApprovals
      summary: List all that waits for a person. Calls and unknown outcomes come first, then plans, each newest first.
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
                required: [approvals, next]
                properties:
                  approvals: {type: array, items: {$ref: "#/components/schemas/Approval"}}
                  next: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /api/approvals/{id}/approve:
    parameters: *scoped
    post:
      operationId: approveRequest
      summary: Approve one call or plan, or say that an unknown action happened. One that is stale, decided or expired is 409.
      requestBody: {$ref: "#/components/requestBodies/Version"}
      responses: &decided
        "200":
          description: The version that was decided.
          content: {application/json: {schema: {type: object, required: [version], properties: {version: {type: integer}, reason: {type: string}}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/approvals/{id}/reject:
    parameters: *scoped
    post:
      operationId: rejectRequest
      summary: Reject one call or plan, or say that an unknown action did not happen.
      requestBody: {$ref: "#/components/requestBodies/Version"}
      responses: *decided
  /api/executions:
    parameters: [{$ref: "#/components/parameters/User"}, {$ref: "#/components/parameters/Conversation"}]
    post:
      operationId: startExecution
      summary: Carry out a goal, steps or a stored plan. A plan that is pending, rejected or stale is 409.
      parameters: [{name: Idempotency-Key, in: header, description: One key of one caller is one execution. Another request under it is 409., schema: {type: string}}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ExecutionRequest"}}}
      responses:
        "202": {$ref: "#/components/responses/Execution"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listExecutions
      summary: List executions, newest first.
      parameters:
        - {name: status, in: query, schema: {$ref: "#/components/schemas/ExecutionStatus"}}
        - {name: limit, in: query, schema: {type: integer, default: 50, maximum: 200}}
        - {name: cursor, in: query, description: The next value of the page before., schema: {type: string}}
      responses:
        "200":
          description: A page. On the last one, next is empty.
          content:
            application/json:
              schema:
                type: object
                required: [executions, next]
                properties:
                  executions: {type: array, items: {$ref: "#/components/schemas/Execution"}}
                  next: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /api/executions/{id}:
    parameters: *scoped
    get:
      operationId: getExecution
      summary: Read an execution. Approve or reject it through the plan that planId names.
      responses: &execution
        "200": {$ref: "#/components/responses/Execution"}
        default: {$ref: "#/components/responses/Error"}
  /api/executions/{id}/watch:
    parameters: *scoped
    get:
      operationId: watchExecution
      summary: Follow an execution until it has finished.
      parameters: [{name: Last-Event-ID, in: header, description: Resume after this revision., schema: {type: integer}}]
      responses:
        "200":
          description: The execution as it is, then after each change, with the revision as the event id.
          content: {text/event-stream: {schema: {$ref: "#/components/schemas/Execution"}}}
        "204": {description: "It has finished, and nothing was missed."}
        default: {$ref: "#/components/responses/Error"}
  /api/executions/{id}/cancel:
    parameters: *scoped
    post:
      operationId: cancelExecution
      summary: Stop an execution. One that has completed or failed is 409.
      responses: *execution
  /api/executions/{id}/steps/{step}/resolve:
    parameters:
      - {$ref: "#/components/parameters/Id"}
      - {name: step, in: path, required: true, schema: {type: string}}
    post:
      operationId: resolveStep
      summary: Say, as an operator, what became of an unknown step. Any other step is 409.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [status]
              additionalProperties: false
              properties:
                status: {enum: [completed, failed, pending], description: "It happened; it did not; it did not, so send it again."}
                result: {description: What later steps get as its result.}
                error: {type: string}
      responses: *execution
  /api/conversations:
    parameters: [{$ref: "#/components/parameters/User"}]
    get:
      operationId: listConversations
      summary: List stored conversations, newest first. With status=paused, it is the queue for staff.
      parameters:
        - {name: status, in: query, schema: {type: string, enum: [paused, delayed]}}
        - {name: limit, in: query, schema: {type: integer, default: 50, maximum: 200}}
        - {name: cursor, in: query, description: The next value of the page before., schema: {type: string}}
      responses:
        "200":
          description: A page. On the last one, next is empty.
          content:
            application/json:
              schema:
                type: object
                required: [conversations, next]
                properties:
                  next: {type: string}
                  conversations:
                    type: array
                    items:
                      allOf: [{$ref: "#/components/schemas/ConversationState"}]
                      required: [id, updatedAt]
                      properties: {id: {type: string}, user: {type: string}, updatedAt: {type: string, format: date-time}}
        default: {$ref: "#/components/responses/Error"}
  /api/conversations/{id}/messages:
    parameters: &conversation [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/User"}]
    post:
      operationId: postMessage
      summary: Store a message and wait for its answer. An operator writes with the role staff, which pauses the bot.
      parameters:
        - {name: Idempotency-Key, in: header, description: One key is one message. With another text it is 409., schema: {type: string}}
        - {name: Prefer, in: header, description: respond-async gives 202 at once., schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [content]
              additionalProperties: false
              properties:
                content: {type: [string, array], description: "Text, or OpenAI's text, image_url and file parts. Up to 256 KiB."}
                name: {type: string, description: "The speaker, where several people share the customer's side."}
                role: {type: string, enum: [user, staff]}
                user: {type: string, description: Stands in for X-User-Id.}
      responses:
        "200":
          description: "The answer. A stream has delta events, {text, reset}, and ends with done, which holds this, or error."
          content:
            application/json: {schema: {$ref: "#/components/schemas/Outcome"}}
            text/event-stream: {schema: {type: object}}
        "201":
          description: A message by staff is stored.
          content: {application/json: {schema: {type: object, required: [id], properties: {id: {type: integer}}}}}
        "202": {$ref: "#/components/responses/Outcome"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listMessages
      summary: Read a conversation. A reply follows the last message that it saw.
      responses:
        "200":
          description: The messages, and whether the bot is paused.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/ConversationState"}]
                required: [messages]
                properties: {messages: {type: array, items: {$ref: "#/components/schemas/Message"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/conversations/{id}/messages/{message}:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/User"}, {name: message, in: path, required: true, schema: {type: integer}}]
    get:
      operationId: getOutcome
      summary: Read what has become of a customer's message.
      responses:
        "200": {$ref: "#/components/responses/Outcome"}
        default: {$ref: "#/components/responses/Error"}
  /api/conversations/{id}/pause:
    parameters: *conversation
    post:
      operationId: pauseConversation
      summary: Take over from the bot, as an operator. A pending reply is withheld.
      responses: &conversationState
        "200":
          description: Whether the bot is paused.
          content: {application/json: {schema: {$ref: "#/components/schemas/ConversationState"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/conversations/{id}/resume:
    parameters: *conversation
    post:
      operationId: resumeConversation
      summary: Give a conversation back to the bot, as an operator.
      responses: *conversationState
  /api/conversations/{id}:
    parameters: *conversation
    delete:
      operationId: eraseConversation
      summary: Destroy a conversation with its plans, memory, executions and traces.
      responses: &erased
        "204": {description: "It is erased. If nothing was stored, the answer is 404. If only a guest's part of a conversation was in reach, it is 409."}
        default: {$ref: "#/components/responses/Error"}
  /api/users/{id}:
    parameters: *conversation
    delete:
      operationId: eraseUser
      summary: Destroy all that is stored of a user. An app names the same user in X-User-Id.
      responses: *erased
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
    Execution:
      description: The execution.
      content: {application/json: {schema: {$ref: "#/components/schemas/Execution"}}}
    Outcome:
      description: What has become of a message. With 202, Location says where to read it later.
      content: {application/json: {schema: {$ref: "#/components/schemas/Outcome"}}}
    Error:
      description: A refusal or a failure.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Message:
      type: object
      description: OpenAI's chat format. One that staff wrote has the role assistant and the name staff.
      required: [role, content]
      properties: {role: {type: string, enum: [user, assistant, tool]}, content: {type: [string, array]}}
    Outcome:
      type: object
      additionalProperties: false
      required: [id, status, reply, messages]
      properties:
        id: {type: integer}
        status: {type: string, enum: [pending, answered, paused]}
        reply: {type: string}
        messages: {type: array, description: "What the turn added, tool rounds included.", items: {$ref: "#/components/schemas/Message"}}
        run: {type: string, description: The run that wrote the reply.}
        delayed: {type: boolean, description: "The model is down or silent. The reply is at most the fallback message, and the answer is still to come."}
        handedOff: {type: boolean, description: "The reply was by staff, or passed the conversation to them."}
    ConversationState:
      type: object
      required: [paused]
      properties:
        paused: {type: boolean}
        delay:
          type: object
          description: The customer waits for a model or a channel that is down, and the bot keeps trying.
          additionalProperties: false
          required: [since, cause]
          properties: {since: {type: string, format: date-time}, cause: {type: string}}
        takeover:
          type: object
          additionalProperties: false
          required: [by, since]
          properties:
            by: {type: string}
            since: {type: string, format: date-time}
            failed: {type: boolean, description: The bot could not answer.}
            summary: {type: string}
            constraints: {type: array, items: {type: string}}
            said: {type: array, description: What the customer wrote last., items: {type: string}}
            plan: {type: string}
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
        steps:
          type: array
          description: The top-level items of the content's numbered lists and task lists.
          items:
            type: object
            required: [id, text, status]
            properties:
              id: {type: string}
              text: {type: string}
              status: {$ref: "#/components/schemas/PlanStepStatus"}
              line: {type: integer, description: "Where it starts in the content, from 1."}
        constraints:
          type: array
          items:
            type: object
            required: [text]
            properties: {text: {type: string}, message: {type: integer, description: "The index of the message that it comes from, from 0."}}
        execution:
          type: object
          description: Its newest run.
          properties: {id: {type: string}, version: {type: integer}, status: {type: string}, waitingFor: {type: string}}
        user: {type: string}
        conversation: {type: string}
        createdAt: {type: string, format: date-time}
        updatedAt: {type: string, format: date-time}
    Step:
      type: object
      required: [id]
      properties:
        id: {type: string}
        description: {type: string}
        tool: {type: string}
        params: {type: object, description: "The tool's arguments, in which ${s1.field} stands for part of a result. Without them an agent does the step."}
        dependsOn: {type: array, items: {type: string}, description: By default the step before.}
        doneWhen: {type: string}
        planStep: {type: integer, description: The number of the stored plan's step that it carries out.}
    StepProgress:
      type: object
      required: [status]
      properties:
        status: {enum: [pending, running, completed, failed, skipped, unknown]}
        result: {description: "The tool's JSON, or else its text."}
        error: {type: string}
        call:
          type: object
          description: The real call. While it has approval and no approvedBy, it waits.
          properties: {tool: {type: string}, arguments: {type: object}, approval: {enum: [user, operator]}, approvedBy: {type: string}, expiresAt: {type: string, format: date-time}, repeats: {type: boolean}}
        note: {type: string, description: The newest report of its agent.}
        evidence: {type: string, description: The tool calls of its agent.}
        verdict: {enum: [passed, rejected, unverified]}
        discovery: {type: string, description: Why the verifier called for a replan.}
        acted: {type: boolean, description: It has changed something.}
        reused: {type: boolean, description: Its result is that of a step of an earlier plan.}
        replan: {type: integer, description: The replan that brought it.}
        startedAt: {type: string, format: date-time}
        returnedAt: {type: string, format: date-time}
    PlanStepStatus: {enum: [todo, doing, done, skipped]}
    Approval:
      type: object
      required: [id, kind, version, role, summary, user, conversation, createdAt]
      properties:
        id: {type: string}
        kind: {enum: [plan, call, outcome, step]}
        version: {type: integer, description: What a decision must name.}
        role: {enum: [user, operator]}
        summary: {type: string}
        tool: {type: string}
        arguments: {type: object, description: Exactly what would run.}
        execution: {type: string}
        user: {type: string}
        conversation: {type: string}
        createdAt: {type: string, format: date-time}
        expiresAt: {type: string, format: date-time}
    ExecutionRequest:
      type: object
      additionalProperties: false
      properties:
        goal: {type: string}
        steps: {type: array, minItems: 1, maxItems: 10000, items: {$ref: "#/components/schemas/Step"}}
        planId: {type: string, description: "With version, a stored plan in place of goal and steps."}
        version: {type: integer}
        verify: {type: boolean, default: true}
        maxIterations: {type: integer, default: 15}
        maxReplans: {type: integer, default: 3, maximum: 100}
    ExecutionStatus: {enum: [running, waiting, completed, failed, cancelled]}
    Execution:
      type: object
      additionalProperties: false
      required: [id, goal, planId, version, status, steps, replans, finalAnswer, createdAt, completedAt, revision]
      properties:
        id: {type: string}
        goal: {type: string}
        planId: {type: string, description: "Its plan, a read-only view under /api/plans."}
        version: {type: integer, description: The version of that plan.}
        source: {type: object, description: The stored plan that it was started from., properties: {planId: {type: string}, version: {type: integer}}}
        status: {$ref: "#/components/schemas/ExecutionStatus"}
        waitingFor: {enum: [approval, resolution, person, model]}
        steps: {type: array, items: {allOf: [{$ref: "#/components/schemas/Step"}, {$ref: "#/components/schemas/StepProgress"}]}}
        replans: {type: integer}
        finalAnswer: {type: string, description: "Unless it completed, what was done and what was not."}
        error: {type: string}
        user: {type: string}
        conversation: {type: string}
        createdAt: {type: string, format: date-time}
        completedAt: {type: [string, "null"], format: date-time}
        revision: {type: integer}
        kind: {type: string, description: "In a watch, the kind of event."}
        step: {type: string, description: "In a watch, the step that changed."}
        partial: {type: boolean, description: "In a watch of over 50 steps, steps holds only the one that changed."}
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [message, type, code]
          properties: {message: {type: string}, type: {type: string}, code: {type: string}}
        current: {$ref: "#/components/schemas/Plan"}
