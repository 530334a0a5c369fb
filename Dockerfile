FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -o /quern ./cmd/quern

# Alpine has the certificates that http handlers need, and the /bin/sh that exec handlers do.
FROM alpine:3
# Reaps what the programs of exec handlers leave behind.
RUN apk add --no-cache tini
COPY --from=build /quern /usr/local/bin/quern
COPY config.yaml /etc/quern/config.yaml
WORKDIR /etc/quern
USER 65534
ENTRYPOINT ["tini", "--", "quern"]
CMD ["work"]
