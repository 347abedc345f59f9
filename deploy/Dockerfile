# From the repository's root: docker build -f deploy/Dockerfile -t cloakroom .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /out/cloakroom ./cmd/cloakroom \
    && mkdir /out/data

FROM scratch
# Remote blob stores need the certificates.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/cloakroom /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
# guest may log in only from loopback, so run with CLOAKROOM_ADMIN_USER and CLOAKROOM_ADMIN_PASSWORD.
ENV PATH=/usr/local/bin CLOAKROOM_LISTEN=:5672 CLOAKROOM_DATA=/data CLOAKROOM_LOG_FORMAT=json
# The commands keep a copy of a large body that they read from a pipe, and all but /data may be read-only.
ENV TMPDIR=/data
VOLUME /data
EXPOSE 5672
HEALTHCHECK --start-period=1m CMD ["cloakroom", "ping", "--quiet", "--timeout=5s"]
ENTRYPOINT ["cloakroom"]
CMD ["serve"]
