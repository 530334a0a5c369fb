// Package otel has OpenTelemetry middleware. The span of a run begins a trace of its own, since it may come days later
// and more than once, and links to the span of the enqueue, which travels in the job's meta as W3C trace context.
package otel

import (
	"context"
	"fmt"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/outcome"
	"github.com/quern-queue/quern/producer"
	"github.com/quern-queue/quern/worker"
)

const scope = "github.com/quern-queue/quern"

var system = attribute.String("messaging.system", "quern")

// Producer returns middleware that makes a span of each enqueue.
func Producer(provider trace.TracerProvider) producer.Middleware {
	tracer := provider.Tracer(scope)
	return func(next producer.EnqueueFunc) producer.EnqueueFunc {
		return func(ctx context.Context, tasks []quern.Task) ([]int64, error) {
			ctx, span := tracer.Start(ctx, "enqueue "+tasks[0].Kind, trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(
				system, attribute.String("messaging.destination.name", tasks[0].Queue), attribute.Int("messaging.batch.message_count", len(tasks))))
			defer span.End()
			carrier := propagation.MapCarrier{}
			propagation.TraceContext{}.Inject(ctx, carrier)
			for key, value := range carrier {
				for i := range tasks {
					quern.Meta(key, value)(&tasks[i])
				}
			}
			ids, err := next(ctx, tasks)
			if err != nil {
				span.SetStatus(codes.Error, err.Error())
			} else if len(ids) == 1 {
				span.SetAttributes(messageID(ids[0]))
			}
			return ids, err
		}
	}
}

// Worker returns middleware that makes a span of each run.
func Worker(provider trace.TracerProvider) worker.Middleware {
	tracer := provider.Tracer(scope)
	return func(next worker.HandlerFunc) worker.HandlerFunc {
		return func(ctx context.Context, job *quern.Job) error {
			options := []trace.SpanStartOption{trace.WithNewRoot(), trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(
				system, attribute.String("messaging.destination.name", job.Queue), messageID(job.ID), attribute.Int("quern.attempt", job.Attempts))}
			if link := trace.LinkFromContext(propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier(job.Meta))); link.SpanContext.IsValid() {
				options = append(options, trace.WithLinks(link))
			}
			ctx, span := tracer.Start(ctx, "run "+job.Kind, options...)
			defer span.End()
			err := next(ctx, job)
			name := outcome.Name(ctx, job, err)
			if span.SetAttributes(attribute.String("quern.outcome", name)); err != nil && name != "released" {
				span.SetStatus(codes.Error, fmt.Sprintf("%.1000s", err))
			}
			return err
		}
	}
}

func messageID(id int64) attribute.KeyValue {
	return attribute.String("messaging.message.id", strconv.FormatInt(id, 10))
}
