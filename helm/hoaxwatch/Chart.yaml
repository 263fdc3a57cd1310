apiVersion: v2
name: hoaxwatch
description: A streaming detector of fake news, on a Ray cluster that scales with the feed
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.28.0-0"
