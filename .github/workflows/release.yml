# Publishes the image, the chart and the wheel for a tag such as v1.2.3.
# docs/deployment.md names the variable and the secrets that it needs.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yml

  publish:
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3

      - name: Check the tag and the settings
        run: |
          : "${REGISTRY:?Set the repository variable REGISTRY to HOST/PATH.}"
          version=$(helm show chart deploy/helm/sketchwatch | sed -n 's/^version: //p')
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "The tag is $GITHUB_REF_NAME, but the version is $version." >&2
            exit 1
          fi
          echo "VERSION=$version" >> "$GITHUB_ENV"

      - name: Build the wheel, and the chart with the published image as its default
        run: |
          pipx run build --wheel
          sed -i "s|^  repository: sketchwatch$|  repository: $REGISTRY/sketchwatch|" \
            deploy/helm/sketchwatch/values.yaml
          helm package deploy/helm/sketchwatch --destination dist
          helm show values dist/*.tgz | grep -F "repository: $REGISTRY/sketchwatch"

      - name: Log in to the registry
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<< "$PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<< "$PASSWORD"

      - name: Push the image, and then the chart that needs it
        run: |
          docker buildx build --push --platform linux/amd64,linux/arm64 --file deploy/Dockerfile \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --tag "$REGISTRY/sketchwatch:$VERSION" .
          helm push dist/*.tgz "oci://$REGISTRY/charts"

      - name: Attach the wheel and the chart to a release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
