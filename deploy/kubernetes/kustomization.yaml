# kubectl apply -k deploy/kubernetes, once the Secret trueup-kafka exists. See docs/guides/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - workers.yaml
images:
  - name: trueup
    newName: registry.example.com/trueup
    newTag: 0.1.0
