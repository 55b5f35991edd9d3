FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETOS TARGETARCH
ARG VERSION=0.1.0
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY engine engine
COPY executor executor
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -tags disable_grpc_modules \
    -ldflags "-s -w -X terraform-provider-rabbitmqbackup/engine.Version=$VERSION" -o /rabbitmq-backup ./executor

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /rabbitmq-backup /usr/local/bin/
ENTRYPOINT ["rabbitmq-backup"]
