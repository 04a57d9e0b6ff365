AWSTemplateFormatVersion: "2010-09-09"
Description: Hookspan's alarms and dashboard

Parameters:
  Stack: {Type: String, Description: The value of the Stack dimension on Hookspan's metrics}
  AlarmTopicArn: {Type: String, Description: Empty if nobody is told}
  Table: {Type: String, Description: The table's name}
  IntakeQueue: {Type: String, Description: The queue's name}
  DeliveriesQueue: {Type: String, Description: The queue's name}
  RetriesQueue: {Type: String, Description: The queue's name}
  FaultsQueue: {Type: String, Description: The queue's name}
  Ingest: {Type: String, Description: The function's name}
  Api: {Type: String, Description: The function's name}
  Intake: {Type: String, Description: The function's name}
  Dispatch: {Type: String, Description: The function's name}
  Sweep: {Type: String, Description: The function's name}

Conditions:
  Notifies: !Not [!Equals [!Ref AlarmTopicArn, ""]]

# FILL makes a zero of a period whose data is late, so an alarm that uses it never asks for every period.
Resources:
  # A project that floods the queue is left out, unless nothing at all is sent, or nothing on time.
  FirstAttemptLag:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Events wait over 2 minutes for a first attempt. See docs/operating.md#firstattemptlag
      AlarmActions: !If [Notifies, [!Ref AlarmTopicArn], []]
      OKActions: !If [Notifies, [!Ref AlarmTopicArn], []]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 120
      DatapointsToAlarm: 4
      EvaluationPeriods: 6
      TreatMissingData: notBreaching
      Metrics:
        - Id: result
          Expression: >-
            MAX([FILL(quiet, 0), FILL(intake, 0), FILL(lag, 0) / 1000, (FILL(done, 0) == 0) * FILL(oldest, 0)])
        - Id: oldest
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateAgeOfOldestMessage
              Dimensions: [{Name: QueueName, Value: !Ref DeliveriesQueue}]
            Stat: Maximum
            Period: 60
        - Id: done
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/SQS
              MetricName: NumberOfMessagesDeleted
              Dimensions: [{Name: QueueName, Value: !Ref DeliveriesQueue}]
            Stat: Sum
            Period: 60
        - Id: quiet
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateAgeOfOldestMessageInQuietGroups
              Dimensions: [{Name: QueueName, Value: !Ref DeliveriesQueue}]
            Stat: Maximum
            Period: 60
        - Id: intake
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateAgeOfOldestMessage
              Dimensions: [{Name: QueueName, Value: !Ref IntakeQueue}]
            Stat: Maximum
            Period: 60
        - Id: lag
          ReturnData: false
          MetricStat:
            Metric: {Namespace: Hookspan, MetricName: first_attempt_lag_ms, Dimensions: [{Name: Stack, Value: !Ref Stack}]}
            Stat: Minimum
            Period: 60

  Faults:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Hookspan could not process a message or an item. See docs/operating.md#faults
      AlarmActions: !If [Notifies, [!Ref AlarmTopicArn], []]
      OKActions: !If [Notifies, [!Ref AlarmTopicArn], []]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      DatapointsToAlarm: 1
      EvaluationPeriods: 5
      TreatMissingData: notBreaching
      Metrics:
        - Id: result
          Expression: FILL(queued, 0) + FILL(met, 0)
        - Id: queued
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{Name: QueueName, Value: !Ref FaultsQueue}]
            Stat: Maximum
            Period: 60
        - Id: met
          ReturnData: false
          MetricStat:
            Metric: {Namespace: Hookspan, MetricName: faults, Dimensions: [{Name: Stack, Value: !Ref Stack}]}
            Stat: Sum
            Period: 60

  # A stalled delivery is looked at about every 4 minutes at the least, so a stall that lasts keeps this ringing.
  DeliveriesStalled:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Deliveries cannot be sent, probably for want of a secret. See docs/operating.md#deliveriesstalled
      AlarmActions: !If [Notifies, [!Ref AlarmTopicArn], []]
      OKActions: !If [Notifies, [!Ref AlarmTopicArn], []]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      DatapointsToAlarm: 1
      EvaluationPeriods: 2
      TreatMissingData: notBreaching
      Namespace: Hookspan
      MetricName: deliveries_stalled
      Dimensions: [{Name: Stack, Value: !Ref Stack}]
      Statistic: Sum
      Period: 300

  MessagesInFlight:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A work queue nears SQS's limit of about 120,000 messages in flight. See docs/operating.md#messagesinflight
      AlarmActions: !If [Notifies, [!Ref AlarmTopicArn], []]
      OKActions: !If [Notifies, [!Ref AlarmTopicArn], []]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 90000
      DatapointsToAlarm: 3
      EvaluationPeriods: 5
      TreatMissingData: notBreaching
      Metrics:
        - Id: result
          Expression: MAX([FILL(deliveries, 0), FILL(retries, 0)])
        - Id: deliveries
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesNotVisible
              Dimensions: [{Name: QueueName, Value: !Ref DeliveriesQueue}]
            Stat: Maximum
            Period: 60
        - Id: retries
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesNotVisible
              Dimensions: [{Name: QueueName, Value: !Ref RetriesQueue}]
            Stat: Maximum
            Period: 60

  SweepStalled:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: No sweep has run to its end for 15 minutes. See docs/operating.md#sweepstalled
      AlarmActions: !If [Notifies, [!Ref AlarmTopicArn], []]
      OKActions: !If [Notifies, [!Ref AlarmTopicArn], []]
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      DatapointsToAlarm: 3
      EvaluationPeriods: 3
      TreatMissingData: breaching
      Namespace: Hookspan
      MetricName: sweeps
      Dimensions: [{Name: Stack, Value: !Ref Stack}]
      Statistic: Sum
      Period: 300

  FunctionErrors:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Functions keep crashing, timing out or failing to reach AWS. See docs/operating.md#functionerrors
      AlarmActions: !If [Notifies, [!Ref AlarmTopicArn], []]
      OKActions: !If [Notifies, [!Ref AlarmTopicArn], []]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      DatapointsToAlarm: 3
      EvaluationPeriods: 5
      TreatMissingData: notBreaching
      Metrics:
        - Id: result
          Expression: SUM(METRICS())
        - Id: ingest
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref Ingest}]}
            Stat: Sum
            Period: 60
        - Id: api
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref Api}]}
            Stat: Sum
            Period: 60
        - Id: intake
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref Intake}]}
            Stat: Sum
            Period: 60
        - Id: dispatch
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref Dispatch}]}
            Stat: Sum
            Period: 60
        - Id: sweep
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref Sweep}]}
            Stat: Sum
            Period: 60
        - Id: backend
          ReturnData: false
          MetricStat:
            Metric: {Namespace: Hookspan, MetricName: errors, Dimensions: [{Name: Stack, Value: !Ref Stack}]}
            Stat: Sum
            Period: 60

  RequestsThrottled:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda keeps refusing API requests for lack of concurrency. See docs/operating.md#requeststhrottled
      AlarmActions: !If [Notifies, [!Ref AlarmTopicArn], []]
      OKActions: !If [Notifies, [!Ref AlarmTopicArn], []]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      DatapointsToAlarm: 3
      EvaluationPeriods: 5
      TreatMissingData: notBreaching
      Metrics:
        - Id: result
          Expression: SUM(METRICS())
        - Id: ingest
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Ref Ingest}]}
            Stat: Sum
            Period: 60
        - Id: api
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Ref Api}]}
            Stat: Sum
            Period: 60

  # Once circuits open, deliveries are held and not attempted, so those count as failures. One customer,
  # however large, is one project.
  FailureRate:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Most deliveries are not getting through, in three projects or more. See docs/operating.md#failurerate
      AlarmActions: !If [Notifies, [!Ref AlarmTopicArn], []]
      OKActions: !If [Notifies, [!Ref AlarmTopicArn], []]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 50
      DatapointsToAlarm: 2
      EvaluationPeriods: 3
      TreatMissingData: notBreaching
      Metrics:
        - Id: result
          Expression: >-
            IF(projects >= 3,
            100 * (FILL(failed, 0) + FILL(held, 0)) / (FILL(failed, 0) + FILL(held, 0) + FILL(succeeded, 0)), 0)
        - Id: projects
          ReturnData: false
          MetricStat:
            Metric: {Namespace: Hookspan, MetricName: failing_projects, Dimensions: [{Name: Stack, Value: !Ref Stack}]}
            Stat: Maximum
            Period: 300
        - Id: failed
          ReturnData: false
          MetricStat:
            Metric: {Namespace: Hookspan, MetricName: attempts_failed, Dimensions: [{Name: Stack, Value: !Ref Stack}]}
            Stat: Sum
            Period: 300
        - Id: held
          ReturnData: false
          MetricStat:
            Metric: {Namespace: Hookspan, MetricName: deliveries_held, Dimensions: [{Name: Stack, Value: !Ref Stack}]}
            Stat: Sum
            Period: 300
        - Id: succeeded
          ReturnData: false
          MetricStat:
            Metric: {Namespace: Hookspan, MetricName: attempts_succeeded, Dimensions: [{Name: Stack, Value: !Ref Stack}]}
            Stat: Sum
            Period: 300

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      # A dashboard's name is shared by all regions.
      DashboardName: !Sub ${Stack}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Deliveries", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/SQS", "NumberOfMessagesSent", "QueueName", "${DeliveriesQueue}"],
              ["Hookspan", "attempts_succeeded", "Stack", "${Stack}"],
              ["Hookspan", "attempts_failed", "Stack", "${Stack}"],
              ["Hookspan", "deliveries_held", "Stack", "${Stack}"],
              ["Hookspan", "dead_letters", "Stack", "${Stack}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Publish to first attempt (ms)", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              ["Hookspan", "first_attempt_lag_ms", "Stack", "${Stack}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Receivers", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              ["Hookspan", "failing_projects", "Stack", "${Stack}"],
              ["Hookspan", "circuits_opened", "Stack", "${Stack}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Messages waiting", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${IntakeQueue}"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeliveriesQueue}"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${RetriesQueue}"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${FaultsQueue}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Messages in flight", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              ["AWS/SQS", "ApproximateNumberOfMessagesNotVisible", "QueueName", "${DeliveriesQueue}"],
              ["AWS/SQS", "ApproximateNumberOfMessagesNotVisible", "QueueName", "${RetriesQueue}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Sweeps and repairs", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["Hookspan", "sweeps", "Stack", "${Stack}"],
              ["Hookspan", "repairs", "Stack", "${Stack}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Errors", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/Lambda", "Errors", "FunctionName", "${Ingest}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${Api}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${Intake}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${Dispatch}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${Sweep}"],
              ["Hookspan", "errors", "Stack", "${Stack}"],
              ["Hookspan", "deliveries_stalled", "Stack", "${Stack}"],
              ["Hookspan", "faults", "Stack", "${Stack}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Throttles", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/Lambda", "Throttles", "FunctionName", "${Ingest}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${Api}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${Dispatch}"],
              ["AWS/DynamoDB", "ReadThrottleEvents", "TableName", "${Table}"],
              ["AWS/DynamoDB", "WriteThrottleEvents", "TableName", "${Table}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Concurrency", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${Ingest}"],
              ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${Api}"],
              ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${Intake}"],
              ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${Dispatch}"],
              ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${Sweep}"]]}}
        ]}
