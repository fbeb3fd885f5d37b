package embedded

import (
	"context"
	"fmt"
	"log/slog"

	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/log/tag"
)

// logger passes the server's logs to slog.
type logger struct{ to *slog.Logger }

func newLogger(to *slog.Logger) log.Logger {
	if to == nil {
		to = slog.New(slog.DiscardHandler)
	}
	return logger{to}
}

func (l logger) Debug(message string, tags ...tag.Tag)  { l.log(slog.LevelDebug, message, tags) }
func (l logger) Info(message string, tags ...tag.Tag)   { l.log(slog.LevelInfo, message, tags) }
func (l logger) Warn(message string, tags ...tag.Tag)   { l.log(slog.LevelWarn, message, tags) }
func (l logger) Error(message string, tags ...tag.Tag)  { l.log(slog.LevelError, message, tags) }
func (l logger) DPanic(message string, tags ...tag.Tag) { l.log(slog.LevelError, message, tags) }
func (l logger) Fatal(message string, tags ...tag.Tag)  { l.Panic(message, tags...) }

// Panic must not return: the server calls it, and Fatal, where it cannot go on.
func (l logger) Panic(message string, tags ...tag.Tag) {
	panic(fmt.Sprintf("embedded Temporal server: %s %v", message, attributes(tags)))
}

func (l logger) log(level slog.Level, message string, tags []tag.Tag) {
	if ctx := context.Background(); l.to.Enabled(ctx, level) {
		l.to.LogAttrs(ctx, level, message, attributes(tags)...)
	}
}

func attributes(tags []tag.Tag) []slog.Attr {
	attrs := make([]slog.Attr, len(tags))
	for i, t := range tags {
		attrs[i] = slog.Any(t.Key(), t.Value())
	}
	return attrs
}
