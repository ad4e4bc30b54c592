# What the Linux backends share. Each adds its configuration, and may change the command.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [account.yaml, daemonset.yaml]
