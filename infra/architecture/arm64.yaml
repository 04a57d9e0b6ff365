AWSTemplateFormatVersion: "2010-09-09"
Description: Records that Hookspan's functions were built for arm64

Parameters:
  Architecture:
    Type: String
    AllowedValues: [arm64]
    ConstraintDescription: must be arm64, as it was for sam build. Give sam build and sam deploy the same Architecture

Resources:
  # A stack must hold a resource, and this one does nothing.
  Nothing:
    Type: AWS::CloudFormation::WaitConditionHandle

Outputs:
  Architecture:
    Value: !Ref Architecture
