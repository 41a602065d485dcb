# Unbuilt: no container engine has run this file yet.
# From the repository's root: docker build -f deploy/Dockerfile -t deputy .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN make build VERSION="$VERSION" && mkdir -m 700 -p /empty/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/deputy /deputy
COPY --from=build --chown=65532:65532 /empty/ /
USER 65532:65532
# The embedded store, unless DEPUTY_NATS names a server. DEPUTY_DATA would override a config file's nats.url.
ENV XDG_STATE_HOME=/data DEPUTY_LISTEN=0.0.0.0:7878
VOLUME /data
EXPOSE 7878
ENTRYPOINT ["/deputy"]
CMD ["serve"]
