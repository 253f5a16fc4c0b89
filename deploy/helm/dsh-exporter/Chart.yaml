apiVersion: v2
name: dsh-exporter
description: Shows what fills the context window of DeepSeek Harness agents
type: application
version: 0.1.0
appVersion: 0.1.0
# Native sidecars are on by default from here.
kubeVersion: ">=1.29.0-0"
