# kubectl apply -k deploy/kubernetes/witness. See docs/guides/witness.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: trueup-witness
resources:
  - witness.yaml
images:
  - name: trueup
    newName: registry.example.com/trueup
    newTag: 0.1.0
