AWSTemplateFormatVersion: "2010-09-09"
Description: One role for each of Hookspan's functions

Parameters:
  Table: {Type: String, Description: The table's name}
  SecretPrefix: {Type: String, Description: What the names of the secrets start with}
  Logs: {Type: String, Description: The log group's ARN}
  IntakeQueue: {Type: String, Description: The queue's ARN}
  DeliveriesQueue: {Type: String, Description: The queue's ARN}
  RetriesQueue: {Type: String, Description: The queue's ARN}
  DeadLetterQueue: {Type: String, Description: The queue's ARN}
  FaultsQueue: {Type: String, Description: The queue's ARN}
  InVpc: {Type: String, AllowedValues: ["true", "false"], Description: Whether dispatch runs in a VPC}

Conditions:
  NeedsInterfaces: !Equals [!Ref InVpc, "true"]

# AWS authorises a transaction or a batch by the actions of its parts. Each starred sqs action matches one
# action there; the star is for MiniStack, which wants the batch call's own name.
Resources:
  RunsTheEngine:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem]
            Resource: !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Table}
          - Effect: Allow
            Action: dynamodb:Query
            Resource: !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Table}/index/*
          - Effect: Allow
            Action: sqs:SendMessage*
            Resource: [!Ref DeliveriesQueue, !Ref RetriesQueue]
          - Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: !Ref Logs

  KeepsSigningSecrets:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - secretsmanager:CreateSecret
              - secretsmanager:DescribeSecret
              - secretsmanager:GetSecretValue
              - secretsmanager:PutSecretValue
              - secretsmanager:UpdateSecretVersionStage
            Resource:
              - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${SecretPrefix}/endpoints/*
              - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${SecretPrefix}/key-ring*
          - Effect: Allow
            Action: secretsmanager:DeleteSecret
            Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${SecretPrefix}/endpoints/*

  JoinsTheVpc:
    Type: AWS::IAM::ManagedPolicy
    Condition: NeedsInterfaces
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # Lambda needs these on every resource. The second statement keeps them from the function's code.
          - Effect: Allow
            Action:
              - ec2:AssignPrivateIpAddresses
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeSubnets
              - ec2:UnassignPrivateIpAddresses
            Resource: "*"
          - Effect: Deny
            Action: ec2:*
            Resource: "*"
            Condition: {ArnLike: {lambda:SourceFunctionArn: !Sub "arn:${AWS::Partition}:lambda:*:*:function:*"}}

  Ingest:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref RunsTheEngine]
      Policies:
        - PolicyName: ingest
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${SecretPrefix}/admin-key*

  Api:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref RunsTheEngine, !Ref KeepsSigningSecrets]
      Policies:
        - PolicyName: api
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${SecretPrefix}/admin-key*
              - Effect: Allow
                Action: sqs:GetQueueAttributes
                Resource: [!Ref DeliveriesQueue, !Ref RetriesQueue]

  Intake:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref RunsTheEngine]
      Policies:
        - PolicyName: intake
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility*, sqs:GetQueueAttributes]
                Resource: !Ref IntakeQueue
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource: !Ref FaultsQueue

  Dispatch:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref RunsTheEngine, !If [NeedsInterfaces, !Ref JoinsTheVpc, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: dispatch
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility*, sqs:GetQueueAttributes]
                Resource: [!Ref DeliveriesQueue, !Ref RetriesQueue]
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource: [!Ref DeadLetterQueue, !Ref FaultsQueue]
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource:
                  - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${SecretPrefix}/endpoints/*
                  - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${SecretPrefix}/key-ring*

  Sweep:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref RunsTheEngine, !Ref KeepsSigningSecrets]
      Policies:
        - PolicyName: sweep
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sqs:GetQueueAttributes
                Resource: [!Ref DeliveriesQueue, !Ref RetriesQueue]
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource: !Ref DeadLetterQueue

Outputs:
  Ingest: {Value: !GetAtt Ingest.Arn}
  Api: {Value: !GetAtt Api.Arn}
  Intake: {Value: !GetAtt Intake.Arn}
  Dispatch: {Value: !GetAtt Dispatch.Arn}
  Sweep: {Value: !GetAtt Sweep.Arn}
