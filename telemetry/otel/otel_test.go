package otel_test

import (
	"context"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/producer"
	"github.com/quern-queue/quern/telemetry/otel"
	"github.com/quern-queue/quern/worker"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func TestEachRunLinksToTheSpanOfItsEnqueue(t *testing.T) {
	db, spans := testdb.New(t), tracetest.NewSpanRecorder()
	provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(spans))
	kind := quern.Define[int]("k")
	ctx, request := provider.Tracer("app").Start(t.Context(), "request")
	_, err := producer.New(db.DB.DB, otel.Producer(provider)).Enqueue(ctx, kind.New(0))
	require.NoError(t, err)

	w, err := worker.New(worker.Config{DSN: db.DSN, Drain: true, Logger: slog.New(slog.DiscardHandler), Middleware: []worker.Middleware{otel.Worker(provider)}})
	require.NoError(t, err)
	worker.Handle(w, kind, func(ctx context.Context, job *worker.Job[int]) error {
		assert.True(t, trace.SpanFromContext(ctx).IsRecording())
		return map[int]error{1: assert.AnError}[job.Attempts]
	}, worker.Backoff(0))
	require.NoError(t, w.Run(ctx))

	ended := spans.Ended()
	require.Len(t, ended, 3)
	require.Equal(t, request.SpanContext(), ended[0].Parent())
	for i, code := range []codes.Code{codes.Error, codes.Unset} {
		run := ended[1+i]
		require.Equal(t, code, run.Status().Code)
		require.False(t, run.Parent().IsValid())
		require.Equal(t, ended[0].SpanContext().SpanID(), run.Links()[0].SpanContext.SpanID())
	}
}
