apiVersion: v2
name: plimsoll
description: Refuses workloads that can never run, protects Jobs from autoscalers, and explains later failures
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
keywords: [admission, webhook, quota, autoscaling]
