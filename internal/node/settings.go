package node

import (
	"context"
	"time"

	"github.com/quern-queue/quern/internal/store"
)

// settingsLife is how long a reading of the queues' settings is used. It bounds how late a pause takes effect.
const settingsLife = 400 * time.Millisecond

type settingsReading struct {
	at      time.Time
	byQueue map[string]store.QueueSettings
}

func (n *Node) queueSettings(ctx context.Context) (map[string]store.QueueSettings, error) {
	if last := n.settings.Load(); last != nil && time.Since(last.at) < settingsLife {
		return last.byQueue, nil
	}
	start := time.Now()
	byQueue, err := n.Store.QueueSettings(ctx)
	if err == nil {
		n.settings.Store(&settingsReading{start, byQueue})
	}
	return byQueue, err
}
