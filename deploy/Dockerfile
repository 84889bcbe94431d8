# From the root of the checkout: docker build -f deploy/Dockerfile -t sketchwatch .
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
ARG EXTRAS=avro,protobuf
WORKDIR /src
COPY LICENSE README.md pyproject.toml ./
COPY consumer consumer
COPY docs/runbook.md docs/runbook.md
COPY sketches sketches
RUN python -m venv --without-pip /opt/sketchwatch \
    && python -m pip --python /opt/sketchwatch/bin/python install --no-cache-dir ".[${EXTRAS}]"

FROM ${BASE}
COPY --from=build /opt/sketchwatch /opt/sketchwatch
RUN install -d -o 10001 -g 0 -m 0770 /var/lib/sketchwatch
ENV PATH=/opt/sketchwatch/bin:${PATH}
ENV SKETCHWATCH_CONFIG=/etc/sketchwatch/sketchwatch.yaml
USER 10001:10001
WORKDIR /var/lib/sketchwatch
VOLUME /var/lib/sketchwatch
EXPOSE 9797
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:9797'); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["sketchwatch"]
CMD ["run", "--listen", "0.0.0.0:9797"]
