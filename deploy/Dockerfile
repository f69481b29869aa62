# From the repository's root: docker build --file deploy/Dockerfile --tag scoregate:0.2.0 .
# The full image has the C compiler that builds the kernel.
FROM python:3.14 AS build
ARG EXTRAS=postgres,otel,archive,cluster
WORKDIR /src
COPY . .
RUN python -m venv --without-pip /opt/scoregate \
    && pip --python /opt/scoregate/bin/python install --no-cache-dir \
        --constraint deploy/constraints.txt ".[${EXTRAS}]"

FROM python:3.14-slim
COPY --from=build /opt/scoregate /opt/scoregate
ENV PATH=/opt/scoregate/bin:$PATH SCOREGATE_HOST=0.0.0.0 SCOREGATE_METRICS_PORT=9100
# The user has no home directory, and replay and the NLI service must store files.
ENV XDG_STATE_HOME=/tmp/state XDG_CACHE_HOME=/tmp/cache
# A new volume takes the owner of its mount point, so the archive sink can write to one here.
RUN install -d -o 10001 -g 10001 /var/lib/scoregate
WORKDIR /etc/scoregate
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 8080 9100
ENTRYPOINT ["scoregate"]
CMD ["--help"]
