AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Hookspan sends signed webhooks

Metadata:
  cfn-lint:
    config:
      ignore_checks:
        # X-Ray would add about $5 to a million traces. The logs carry request, event and delivery ids.
        - WS1000
        # The rule looks for a log group under Lambda's default name. All five write to Logs, which expires.
        - WS1004
  AWS::CloudFormation::Interface:
    ParameterGroups:
      - Label: {default: Delivery}
        Parameters: [RetrySchedule, DeliveryTimeout, DefaultScheme, DisableAfter, RepairAfter, MaxEndpoints]
      - Label: {default: Data}
        Parameters: [Retention, SecretStorage, ExistingTableName, ExistingSecretPrefix]
      - Label: {default: Network}
        Parameters: [PublicUrl, AllowNetworks, ExtraRoots, SubnetIds, SecurityGroupIds]
      - Label: {default: Capacity}
        Parameters: [Architecture, Concurrency]
      - Label: {default: Monitoring}
        Parameters: [Alarms, AlarmTopicArn, LogRetentionDays]

Parameters:
  RetrySchedule:
    Type: String
    Default: 5s,1m,5m,30m,2h,5h,10h,14h,20h,24h
    Description: The waits between attempts, each jittered by 20%
    AllowedPattern: "( *([1-9][0-9]{0,3}(ms|s|m)|[1-9][0-9]?h|([1-9]|[12][0-9]|30)d) *(,|$)){1,50}"
    ConstraintDescription: must be 1 to 50 waits, such as 5s,1m,5m, each at most 30d
  DeliveryTimeout:
    Type: String
    Default: 15s
    Description: For a whole attempt, from DNS to the last byte
    AllowedPattern: "([1-9]|[12][0-9]|30)s|[1-9][0-9]{0,3}ms"
    ConstraintDescription: must be like 500ms or 15s, and at most 30s
  DefaultScheme:
    Type: String
    Default: standard
    Description: The signature scheme of a new endpoint that names none
    AllowedValues: [standard, timestamp-body, timestamp-id-body, standard-ed25519]
  DisableAfter:
    Type: String
    Default: 5d
    Description: An endpoint that fails for this long with no success is disabled
    AllowedPattern: "[1-9][0-9]{0,3}(s|m|h)|([1-9][0-9]{0,2}|[12][0-9]{3}|3[0-5][0-9]{2}|36[0-4][0-9]|3650)d"
    ConstraintDescription: must be like 12h or 5d
  RepairAfter:
    Type: String
    Default: 4m
    Description: How long a delivery may be overdue before the sweep queues it again
    AllowedPattern: "[1-6]m|([1-9][0-9]?|[12][0-9]{2}|3[0-5][0-9]|360)s"
    ConstraintDescription: must be like 90s or 4m, and at most 6m
  MaxEndpoints:
    Type: Number
    Default: 50
    Description: Endpoints a project may hold, unless its max_endpoints says otherwise
    MinValue: 1
    MaxValue: 1000
  Retention:
    Type: String
    Default: 30d
    Description: How long events, payloads and attempts are kept
    AllowedPattern: "[1-9][0-9]{0,3}(s|m|h)|([1-9][0-9]{0,2}|[12][0-9]{3}|3[0-5][0-9]{2}|36[0-4][0-9]|3650)d"
    ConstraintDescription: must be like 36h or 30d
  SecretStorage:
    Type: String
    Default: secrets-manager
    Description: >-
      Where signing secrets are kept. secrets-manager makes one secret for each endpoint, at $0.40 a month
      each. sealed encrypts them in the table under one key ring, at $0.40 a month in all. It can be changed
      later, and no endpoint's secret changes
    AllowedValues: [secrets-manager, sealed]
  ExistingTableName:
    Type: String
    Default: ""
    Description: A restored table, or that of a deleted stack, to use in place of this stack's own
  ExistingSecretPrefix:
    Type: String
    Default: ""
    Description: With ExistingTableName, the SecretPrefix output of the stack that wrote that table
  PublicUrl:
    Type: String
    Default: ""
    Description: The address that portal links start with, if it is not ApiUrl
    AllowedPattern: "(https?://[^/ ]+/?)?"
    ConstraintDescription: must be an address with no path, such as https://hooks.example.com
  AllowNetworks:
    Type: String
    Default: ""
    Description: CIDRs that endpoints may be in although they are not public. Plain http is allowed to these alone
    AllowedPattern: "( *[0-9a-fA-F.:]+(/[0-9]{1,3})? *(,|$))*"
    ConstraintDescription: must be like 10.0.0.0/8,fd00::/8
  ExtraRoots:
    Type: String
    Default: ""
    Description: PEM certificates to trust beside the public roots. A function's whole environment is limited to 4 KB
    MaxLength: 2500
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Private subnets with a NAT gateway, to send from that gateway's fixed addresses
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
    Description: With SubnetIds, security groups that let traffic out to AWS and to receivers
  Architecture:
    Type: String
    Default: arm64
    Description: arm64 costs a fifth less. It must be the same for sam build and sam deploy, or the deploy is refused
    AllowedValues: [arm64, x86_64]
  Concurrency:
    Type: String
    Default: "100"
    Description: >-
      How much of the account's Lambda concurrency to plan on. The queues are capped below it, so that some
      is left for publishing. Nothing is reserved. Use 10 while a new account's limit is 10
    AllowedValues: ["10", "100", "1000", "3000"]
  Alarms:
    Type: String
    Default: enabled
    Description: Whether to make the alarms and the dashboard, which a stack for development can do without
    AllowedValues: [enabled, disabled]
  AlarmTopicArn:
    Type: String
    Default: ""
    Description: An SNS topic that is told when an alarm starts and ends
  LogRetentionDays:
    Type: Number
    Default: 30
    Description: How long logs, the audit log included, are kept
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 3653]

Rules:
  ExistingDataComesWhole:
    Assertions:
      - Assert: !Or
          - !And [!Equals [!Ref ExistingTableName, ""], !Equals [!Ref ExistingSecretPrefix, ""]]
          - !And [!Not [!Equals [!Ref ExistingTableName, ""]], !Not [!Equals [!Ref ExistingSecretPrefix, ""]]]
        AssertDescription: Give both ExistingTableName and ExistingSecretPrefix, or neither

Mappings:
  Caps:
    "10": {Deliveries: 3, Retries: 2, Intake: 2}
    "100": {Deliveries: 50, Retries: 20, Intake: 10}
    "1000": {Deliveries: 500, Retries: 200, Intake: 100}
    "3000": {Deliveries: 1000, Retries: 1000, Intake: 400}

Conditions:
  OwnData: !Equals [!Ref ExistingTableName, ""]
  Large: !Or [!Equals [!Ref Concurrency, "1000"], !Equals [!Ref Concurrency, "3000"]]
  Watched: !Equals [!Ref Alarms, enabled]
  InVpc: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    MemorySize: 512
    Timeout: 30
    # Lambda's own three lines for each invocation would be most of the log bill.
    LoggingConfig: {LogGroup: !Ref Logs, LogFormat: JSON, SystemLogLevel: WARN, ApplicationLogLevel: INFO}
    Environment:
      Variables:
        HOOKSPAN_RETRY_SCHEDULE: !Ref RetrySchedule
        HOOKSPAN_DELIVERY_TIMEOUT: !Ref DeliveryTimeout
        HOOKSPAN_DEFAULT_SCHEME: !Ref DefaultScheme
        HOOKSPAN_DISABLE_AFTER: !Ref DisableAfter
        HOOKSPAN_REPAIR_AFTER: !Ref RepairAfter
        HOOKSPAN_MAX_ENDPOINTS: !Ref MaxEndpoints
        HOOKSPAN_RETENTION: !Ref Retention
        HOOKSPAN_SECRET_STORAGE: !Ref SecretStorage
        HOOKSPAN_PUBLIC_URL: !Ref PublicUrl
        HOOKSPAN_ALLOW_NETWORKS: !Ref AllowNetworks
        HOOKSPAN_EXTRA_ROOTS: !Ref ExtraRoots
        HOOKSPAN_STACK: !Ref AWS::StackName
        HOOKSPAN_TABLE: !If [OwnData, !Ref Table, !Ref ExistingTableName]
        # Named after the table, so that a new stack never meets the secrets that an old one left.
        HOOKSPAN_SECRET_PREFIX: !If [OwnData, !Ref Table, !Ref ExistingSecretPrefix]
        HOOKSPAN_INTAKE_QUEUE: !Ref IntakeQueue
        HOOKSPAN_DELIVERIES_QUEUE: !Ref DeliveriesQueue
        HOOKSPAN_RETRIES_QUEUE: !Ref RetriesQueue
        HOOKSPAN_DEAD_LETTER_QUEUE: !Ref DeadLetterQueue
        HOOKSPAN_FAULTS_QUEUE: !Ref FaultsQueue

Resources:
  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      DeletionProtectionEnabled: true
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      SSESpecification: {SSEEnabled: true}
      TimeToLiveSpecification: {AttributeName: x, Enabled: true}
      AttributeDefinitions:
        - {AttributeName: p, AttributeType: S}
        - {AttributeName: s, AttributeType: S}
        - {AttributeName: dp, AttributeType: S}
        - {AttributeName: ds, AttributeType: S}
        - {AttributeName: pp, AttributeType: S}
        - {AttributeName: ps, AttributeType: S}
        - {AttributeName: ep, AttributeType: S}
        - {AttributeName: es, AttributeType: S}
      KeySchema: [{AttributeName: p, KeyType: HASH}, {AttributeName: s, KeyType: RANGE}]
      GlobalSecondaryIndexes:
        - IndexName: due
          KeySchema: [{AttributeName: dp, KeyType: HASH}, {AttributeName: ds, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: project
          KeySchema: [{AttributeName: pp, KeyType: HASH}, {AttributeName: ps, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: endpoint
          KeySchema: [{AttributeName: ep, KeyType: HASH}, {AttributeName: es, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}

  AdminKey:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      Name: !Sub ${Table}/admin-key
      Description: Hookspan's admin key
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}

  # Each visibility timeout is six times its function's timeout plus the batching window, as Lambda asks.
  # A throttle, a crash and a retry all count as receives, so maxReceiveCount is far above the attempts.
  IntakeQueue:
    Type: AWS::SQS::Queue
    # This queue and the faults queue may hold events that are nowhere else.
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true
      VisibilityTimeout: 180
      RedrivePolicy: {deadLetterTargetArn: !GetAtt FaultsQueue.Arn, maxReceiveCount: 200}
  DeliveriesQueue:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true
      VisibilityTimeout: 360
      RedrivePolicy: {deadLetterTargetArn: !GetAtt FaultsQueue.Arn, maxReceiveCount: 200}
  RetriesQueue:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true
      VisibilityTimeout: 361
      RedrivePolicy: {deadLetterTargetArn: !GetAtt FaultsQueue.Arn, maxReceiveCount: 200}
  DeadLetterQueue:
    Type: AWS::SQS::Queue
    # The end of the line, as the faults queue is: there is nowhere to redrive to.
    Metadata: {cfn-lint: {config: {ignore_checks: [ES6000]}}}
    Properties: {MessageRetentionPeriod: 1209600, SqsManagedSseEnabled: true}
  FaultsQueue:
    Type: AWS::SQS::Queue
    Metadata: {cfn-lint: {config: {ignore_checks: [ES6000]}}}
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties: {MessageRetentionPeriod: 1209600, SqsManagedSseEnabled: true}

  Logs:
    Type: AWS::Logs::LogGroup
    Properties: {RetentionInDays: !Ref LogRetentionDays}

  # sam build fixes which of the two files this is, and that file accepts no other Architecture.
  BuiltFor:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: !Sub architecture/${Architecture}.yaml
      Parameters: {Architecture: !Ref Architecture}

  Roles:
    Type: AWS::CloudFormation::Stack
    # The functions wait for their roles, so none changes unless the architecture is right.
    DependsOn: BuiltFor
    Properties:
      TemplateURL: roles.yaml
      Parameters:
        Table: !If [OwnData, !Ref Table, !Ref ExistingTableName]
        SecretPrefix: !If [OwnData, !Ref Table, !Ref ExistingSecretPrefix]
        Logs: !GetAtt Logs.Arn
        IntakeQueue: !GetAtt IntakeQueue.Arn
        DeliveriesQueue: !GetAtt DeliveriesQueue.Arn
        RetriesQueue: !GetAtt RetriesQueue.Arn
        DeadLetterQueue: !GetAtt DeadLetterQueue.Arn
        FaultsQueue: !GetAtt FaultsQueue.Arn
        InVpc: !If [InVpc, "true", "false"]

  IngestFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda}
    Properties:
      Description: Hookspan's publish routes
      CodeUri: ../functions/ingest
      Role: !GetAtt Roles.Outputs.Ingest
      # It mostly waits, as dispatch does, and waiting is billed by the megabyte.
      MemorySize: 256
      # Hookspan checks its own API keys.
      FunctionUrlConfig: {AuthType: NONE}

  ApiFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda}
    Properties:
      Description: Every route of Hookspan, and the portal
      CodeUri: ../functions/api
      Role: !GetAtt Roles.Outputs.Api
      FunctionUrlConfig: {AuthType: NONE}

  IntakeFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda}
    Properties:
      Description: Publishes the events on Hookspan's intake queue
      CodeUri: ../functions/intake
      Role: !GetAtt Roles.Outputs.Intake
      Events:
        Intake:
          Type: SQS
          Properties:
            Queue: !GetAtt IntakeQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !FindInMap [Caps, !Ref Concurrency, Intake]}

  DispatchFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda}
    Properties:
      Description: Signs, sends and reschedules Hookspan's deliveries
      CodeUri: ../functions/dispatch
      Role: !GetAtt Roles.Outputs.Dispatch
      MemorySize: 256
      # Up to 10 s for a turn, 30 s for the attempt, and the writes on both sides of it.
      Timeout: 60
      # It queues its own retries, and Lambda would stop that after about 16 hops.
      RecursiveLoop: Allow
      VpcConfig: !If [InVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]
      Events:
        Deliveries:
          Type: SQS
          Properties:
            Queue: !GetAtt DeliveriesQueue.Arn
            # A larger batch needs a window, which can hold a first attempt back for 20 s.
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !FindInMap [Caps, !Ref Concurrency, Deliveries]}
        Retries:
          Type: SQS
          Properties:
            Queue: !GetAtt RetriesQueue.Arn
            # One slow request holds a whole invocation, so many must share it.
            BatchSize: 100
            MaximumBatchingWindowInSeconds: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !FindInMap [Caps, !Ref Concurrency, Retries]}

  SweepFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      # A lost tick holds no data, so it needs no dead-letter queue. The SweepStalled alarm watches instead.
      cfn-lint: {config: {ignore_checks: [ES1007, ES4000]}}
    Properties:
      Description: Queues whatever Hookspan has that is due, overdue or lost
      CodeUri: ../functions/sweep
      Role: !GetAtt Roles.Outputs.Sweep
      # The least that has a whole core: one invocation audits every event.
      MemorySize: 1769
      Timeout: 55
      # The next sweep takes up whatever this one leaves.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        Minute:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            Input: !If [Large, '{"share":0,"of":6}', "{}"]

  # One sweep cannot queue all of a large stack's deliveries whose long waits are ending, so it runs six.
  MoreSweeps:
    Type: AWS::Events::Rule
    Condition: Large
    Metadata: {cfn-lint: {config: {ignore_checks: [ES4000]}}}
    Properties:
      ScheduleExpression: rate(1 minute)
      Targets:
        - {Id: share-1, Arn: !GetAtt SweepFunction.Arn, Input: '{"share":1,"of":6}'}
        - {Id: share-2, Arn: !GetAtt SweepFunction.Arn, Input: '{"share":2,"of":6}'}
        - {Id: share-3, Arn: !GetAtt SweepFunction.Arn, Input: '{"share":3,"of":6}'}
        - {Id: share-4, Arn: !GetAtt SweepFunction.Arn, Input: '{"share":4,"of":6}'}
        - {Id: share-5, Arn: !GetAtt SweepFunction.Arn, Input: '{"share":5,"of":6}'}
  MoreSweepsPermission:
    Type: AWS::Lambda::Permission
    Condition: Large
    Metadata: {cfn-lint: {config: {ignore_checks: [ES1007]}}}
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref SweepFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt MoreSweeps.Arn

  Monitoring:
    Type: AWS::CloudFormation::Stack
    Condition: Watched
    Properties:
      TemplateURL: monitoring.yaml
      Parameters:
        Stack: !Ref AWS::StackName
        AlarmTopicArn: !Ref AlarmTopicArn
        Table: !If [OwnData, !Ref Table, !Ref ExistingTableName]
        IntakeQueue: !GetAtt IntakeQueue.QueueName
        DeliveriesQueue: !GetAtt DeliveriesQueue.QueueName
        RetriesQueue: !GetAtt RetriesQueue.QueueName
        FaultsQueue: !GetAtt FaultsQueue.QueueName
        Ingest: !Ref IngestFunction
        Api: !Ref ApiFunction
        Intake: !Ref IntakeFunction
        Dispatch: !Ref DispatchFunction
        Sweep: !Ref SweepFunction

Outputs:
  # Both lose the slash that Lambda ends them with, so that a route can follow.
  ApiUrl:
    Description: Every route, and the portal
    Value: !Join
      - //
      - - !Select [0, !Split [/, !GetAtt ApiFunctionUrl.FunctionUrl]]
        - !Select [2, !Split [/, !GetAtt ApiFunctionUrl.FunctionUrl]]
  PublishUrl:
    Description: The publish routes alone, on a function that cannot read signing secrets
    Value: !Join
      - //
      - - !Select [0, !Split [/, !GetAtt IngestFunctionUrl.FunctionUrl]]
        - !Select [2, !Split [/, !GetAtt IngestFunctionUrl.FunctionUrl]]
  AdminKeySecretName:
    Description: The secret in Secrets Manager whose value is the admin key
    Value: !Sub ["${Prefix}/admin-key", {Prefix: !If [OwnData, !Ref Table, !Ref ExistingSecretPrefix]}]
  IntakeQueueUrl:
    Description: Takes events from producers
    Value: !Ref IntakeQueue
  DeadLetterQueueUrl:
    Description: Gets one message for each exhausted delivery
    Value: !Ref DeadLetterQueue
  FaultsQueueUrl:
    Description: Gets the messages that Hookspan could not process
    Value: !Ref FaultsQueue
  DeliveriesQueueUrl:
    Value: !Ref DeliveriesQueue
  RetriesQueueUrl:
    Value: !Ref RetriesQueue
  TableName:
    Value: !If [OwnData, !Ref Table, !Ref ExistingTableName]
  SecretPrefix:
    Value: !If [OwnData, !Ref Table, !Ref ExistingSecretPrefix]
  LogGroupName:
    Value: !Ref Logs
  SweepFunctionName:
    Value: !Ref SweepFunction
