# Generated from crds/src; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: elastigroups.elasti.truefoundry.com
spec:
  group: elasti.truefoundry.com
  names:
    kind: ElastiGroup
    plural: elastigroups
    shortNames:
    - elg
    singular: elastigroup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.phaseSince
      name: Since
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Asleep")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Puts the workloads of a namespace to sleep while nobody uses them, and wakes
          them all on the next connection.
        properties:
          spec:
            description: Which workloads sleep together, and when.
            properties:
              awakeHours:
                description: |-
                  When the group is kept awake, such as "Mon-Fri 08:00-19:00 Europe/Berlin". It is started in time to be ready by then.
                  At other times it sleeps when idle.
                items:
                  maxLength: 128
                  type: string
                maxItems: 16
                type: array
              cooldownPeriod:
                description: |-
                  How long every member must be idle before the group sleeps: seconds, or a duration such as 15m, 2h or 1d.
                  The longest is 7d. Absent or 0 means 15m.
                maximum: 604800.0
                minimum: 0.0
                nullable: true
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: write seconds, or a duration of up to 7d with its unit, as in 900, 15m or 1h30m
                  rule: >-
                    type(self) == int || self.matches('^ *([0-9]+ *|([0-9]*[.]?[0-9]+
                    *(m|(?i:ms|s|(sec|second|min|minute|hr|hour|day|week)s?|h|d|w)) *)+)$')
              enabledPeriod:
                description: >-
                  When the group may sleep. Outside this period it is kept awake. Absent means
                  always.
                nullable: true
                properties:
                  duration:
                    description: How long each period lasts, such as 8h or 1h30m. Defaults to 24h.
                    nullable: true
                    type: string
                  schedule:
                    description: "When each period starts: five cron fields, optionally after `CRON_TZ=<zone>`. Defaults to `0 0 * * *`."
                    nullable: true
                    type: string
                  timeZone:
                    description: The IANA time zone of the schedule, such as Europe/Oslo. Defaults to UTC.
                    maxLength: 64
                    nullable: true
                    type: string
                type: object
              entrances:
                description: |-
                  The Services through which people use it. Absent means those that an Ingress or a route leads to, and those of
                  type LoadBalancer or NodePort. With none of those, it is where the node agent has seen an outside caller.
                items:
                  type: string
                maxItems: 64
                type: array
              mode:
                description: |-
                  Enforce, the default, sleeps and wakes it. DryRun changes nothing, and reports what sleep would have saved.
                  Paused wakes it once, and then leaves it alone. Down keeps it at zero, and refuses its callers. The annotation
                  elasti.truefoundry.com/mode overrides this.
                enum:
                - Enforce
                - DryRun
                - Paused
                - Down
                - null
                nullable: true
                type: string
              probeResponse:
                description: >-
                  HTTP requests to the entrances, such as health checks, to answer without a
                  wake. The first match wins.
                items:
                  description: A kind of request and the answer to it. Every condition must hold.
                  properties:
                    headers:
                      description: Headers that the request must have. Names ignore case.
                      items:
                        description: A condition on a header. Any one of its values may match.
                        properties:
                          name:
                            description: The header's name.
                            maxLength: 256
                            type: string
                          type:
                            description: How to compare. Defaults to Exact.
                            enum:
                            - Exact
                            - RegularExpression
                            - null
                            nullable: true
                            type: string
                          value:
                            description: The value or expression.
                            maxLength: 4096
                            type: string
                        required:
                        - name
                        - value
                        type: object
                      maxItems: 16
                      type: array
                    method:
                      description: The request's method. Absent means any.
                      enum:
                      - GET
                      - HEAD
                      - POST
                      - PUT
                      - DELETE
                      - CONNECT
                      - OPTIONS
                      - TRACE
                      - PATCH
                      type: string
                    path:
                      description: The request's decoded path. Absent means any.
                      nullable: true
                      properties:
                        type:
                          description: >-
                            How to compare. The default, PathPrefix, compares whole segments. A
                            RegularExpression is not anchored.
                          enum:
                          - Exact
                          - PathPrefix
                          - RegularExpression
                          - null
                          nullable: true
                          type: string
                        value:
                          description: The path, prefix or expression. Defaults to /.
                          maxLength: 1024
                          nullable: true
                          type: string
                      type: object
                    queryParams:
                      description: Query parameters that the request must have.
                      items:
                        description: A condition on a query parameter. Any one of its values may match.
                        properties:
                          name:
                            description: The parameter's name.
                            maxLength: 256
                            type: string
                          type:
                            description: How to compare. Defaults to Exact.
                            enum:
                            - Exact
                            - RegularExpression
                            - null
                            nullable: true
                            type: string
                          value:
                            description: The decoded value, or an expression.
                            maxLength: 1024
                            type: string
                        required:
                        - name
                        - value
                        type: object
                      maxItems: 16
                      type: array
                    response:
                      description: The answer.
                      properties:
                        body:
                          description: The body.
                          type: string
                        status:
                          description: The status code. Defaults to 200.
                          enum:
                          - 200
                          - 204
                          - 400
                          - 401
                          - 403
                          - 404
                          - 500
                          - 502
                          - 503
                          - 504
                          format: int32
                          type: integer
                      required:
                      - body
                      type: object
                  required:
                  - response
                  type: object
                maxItems: 32
                type: array
              selector:
                description: The workloads, by their own labels. Absent means all in this namespace.
                nullable: true
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              sleep:
                description: How deeply every member rests, and what that may cost.
                nullable: true
                properties:
                  depth:
                    description: >-
                      Zero, the default, stops its pods after cooldownPeriod. With Doze it keeps
                      them, and only dozes.
                    enum:
                    - Zero
                    - Doze
                    - null
                    nullable: true
                    type: string
                  discardData:
                    description: |-
                      True accepts that a sleep deletes the workload's volume claims, or empties a store that has no persistent
                      volume. False keeps such a workload up. If it is absent, a group keeps both kinds up, and an ElastiService that
                      you have written keeps up only the first.
                    nullable: true
                    type: boolean
                  dozeAfter:
                    description: |-
                      How long it must be quiet before its pods doze: they keep running, and give back their requests. Seconds, or a
                      duration from 5s to 7d. If it is absent, it dozes after cooldownPeriod, and only if it cannot sleep.
                    maximum: 604800.0
                    minimum: 0.0
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: write seconds, or a duration of up to 7d with its unit, as in 900, 15m or 1h30m
                      rule: >-
                        type(self) == int || self.matches('^ *([0-9]+ *|([0-9]*[.]?[0-9]+
                        *(m|(?i:ms|s|(sec|second|min|minute|hr|hour|day|week)s?|h|d|w)) *)+)$')
                  ignoreWork:
                    description: >-
                      True lets it sleep while its pods use CPU or talk to other programs. Only
                      callers and triggers then count.
                    nullable: true
                    type: boolean
                type: object
              startFirst:
                description: >-
                  Workloads, such as db or statefulset/db, that must be ready before the rest
                  start.
                items:
                  type: string
                maxItems: 8
                type: array
              triggers:
                description: |-
                  What says that an entrance is idle. Where the node agent runs, every member that has a Service also gets
                  connections. Without the agent, a group that names none only dozes.
                items:
                  description: One source of evidence that the workload is idle or busy.
                  properties:
                    metadata:
                      description: |-
                        The trigger's settings. For prometheus: `query` (PromQL that gives one number), `threshold` (below it is idle),
                        `serverAddress`, `headers`, `uptimeFilter` (label matchers that find Prometheus' own `up`) and `uptimeCheck`.
                        For traffic: `threshold`, in bytes a second beyond what probes account for, which defaults to 100.
                        For connections: `maxIdle` (how long a silent session or a forgotten tab counts; 8h), `ignore` (a list of `port`,
                        `namespace` and `cidr`) and `ignoreHeartbeats` (true).
                        For metrics-api: `valueLocation` (a gauge's name, or a path in JSON), `port`, `path` (/metrics), `threshold` (1)
                        and `headers`.
                      x-kubernetes-preserve-unknown-fields: true
                    type:
                      description: |-
                        connections asks the node agent who has called the pods, and whether they are working; metrics-api asks each pod
                        itself; prometheus runs a query; traffic counts the bytes that the pods receive; dependents is idle when nothing
                        that needs the workload is in use, and its pods are not working.
                      enum:
                      - prometheus
                      - traffic
                      - dependents
                      - connections
                      - metrics-api
                      type: string
                  required:
                  - type
                  type: object
                maxItems: 16
                type: array
              wake:
                description: >-
                  How callers wait for a wake. Here restoreReplicas defaults to true, and each
                  member gets the probe that suits it.
                nullable: true
                properties:
                  earlyRelease:
                    description: |-
                      Whether the resolver runs a starting pod's own probes, and releases callers as soon as they pass, before
                      Kubernetes marks the pod ready. Defaults to true.
                    nullable: true
                    type: boolean
                  hold:
                    description: |-
                      How long an HTTP or gRPC caller waits for a start, such as 5s. It then gets a 503 with Retry-After, and the start
                      goes on. Defaults to timeout.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: write a positive duration with its unit, as in 90s or 10m
                      rule: >-
                        self.matches('^ *([0-9]*[.]?[0-9]+
                        *(m|(?i:ms|s|(sec|second|min|minute|hr|hour|day|week)s?|h|d|w)) *)+$') && self.matches('[1-9]')
                  ignore:
                    description: Callers that never wake the workload.
                    nullable: true
                    properties:
                      bots:
                        description: >-
                          Whether well-known crawlers and link previews get a 503, and /robots.txt is
                          answered. Defaults to false.
                        nullable: true
                        type: boolean
                      monitors:
                        description: |-
                          Whether a GET or HEAD by a well-known uptime monitor or load balancer is answered with 200. Defaults to true with
                          a connections trigger that ignores heartbeats, and otherwise to false.
                        nullable: true
                        type: boolean
                      ports:
                        description: >-
                          The names or numbers of Service ports whose connections are refused while the
                          workload sleeps.
                        items:
                          description: >-
                            IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                            YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                            This allows you to have, for example, a JSON field that can accept a name or number.
                          x-kubernetes-int-or-string: true
                        maxItems: 100
                        type: array
                      scrapes:
                        description: >-
                          Whether a Prometheus scrape over plain HTTP is answered with no samples.
                          Defaults to true.
                        nullable: true
                        type: boolean
                    type: object
                  probe:
                    description: How the resolver judges a starting pod whose own probe is an exec.
                    enum:
                    - postgres
                    - redis
                    - tcp
                    - null
                    nullable: true
                    type: string
                  restoreReplicas:
                    description: |-
                      Whether a wake asks for the replicas that the workload had before it slept, and not just minTargetReplicas.
                      Defaults to false.
                    nullable: true
                    type: boolean
                  timeout:
                    description: |-
                      How long a start may take, such as 90s or 10m. A caller who has waited that long gets a 504. Defaults to the
                      resolver's `reqTimeout`.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: write a positive duration with its unit, as in 90s or 10m
                      rule: >-
                        self.matches('^ *([0-9]*[.]?[0-9]+
                        *(m|(?i:ms|s|(sec|second|min|minute|hr|hour|day|week)s?|h|d|w)) *)+$') && self.matches('[1-9]')
                  title:
                    description: The heading of that page, which anyone who can call the workload gets to see.
                    maxLength: 80
                    nullable: true
                    type: string
                  waitingPage:
                    description: |-
                      Whether a browser that has waited a second is shown a page that turns into the app once it is up. Defaults to
                      false.
                    nullable: true
                    type: boolean
                type: object
            type: object
          status:
            description: The group's members, and their state.
            nullable: true
            properties:
              conditions:
                description: Ready says whether anything needs fixing; Asleep, why the group is in its phase.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              members:
                description: "The selected workloads: the members, and then those that are left out."
                items:
                  description: A workload that a group selects.
                  properties:
                    called:
                      description: Whether the node agent has seen an outside caller at it.
                      type: boolean
                    elastiService:
                      description: The ElastiService that manages it.
                      nullable: true
                      type: string
                    entrance:
                      description: Whether people use the group through it.
                      type: boolean
                    kind:
                      description: Its kind.
                      type: string
                    leftOut:
                      description: >-
                        Why it is no member, and keeps its pods. If it has an ElastiService all the
                        same, that lets it doze.
                      nullable: true
                      type: string
                    name:
                      description: Its name.
                      type: string
                    phase:
                      description: Its phase.
                      enum:
                      - Awake
                      - Dozing
                      - Settling
                      - Asleep
                      - Waking
                      - null
                      nullable: true
                      type: string
                    revision:
                      description: A hash of its pod template. A change wakes the group.
                      nullable: true
                      type: string
                    tier:
                      description: |-
                        Its turn to sleep: 0 for CronJobs, 1 for workers, 2 for entrances, 3 for other servers, and 4 for StatefulSets,
                        kinds with a recipe, and startFirst.
                      format: int32
                      nullable: true
                      type: integer
                  required:
                  - kind
                  - name
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              phase:
                description: >-
                  Awake, Dozing, Settling (its members are being stopped, for at most two
                  minutes), Asleep or Waking.
                enum:
                - Awake
                - Dozing
                - Settling
                - Asleep
                - Waking
                - null
                nullable: true
                type: string
              phaseSince:
                description: When the phase began.
                format: date-time
                nullable: true
                type: string
              reserved:
                description: What the pods of the workloads that have an ElastiService request together now.
                nullable: true
                properties:
                  gpus:
                    description: GPUs of any maker.
                    format: int64
                    type: integer
                  mebibytes:
                    description: Memory.
                    format: int64
                    type: integer
                  millicores:
                    description: CPU, in thousandths of a core.
                    format: int64
                    type: integer
                required:
                - gpus
                - mebibytes
                - millicores
                type: object
              runningJob:
                description: A Job that is running in the namespace, and so keeps the group awake.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: ElastiGroup
        type: object
        x-kubernetes-validations:
        - message: the name becomes a label's value, so keep it to 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
