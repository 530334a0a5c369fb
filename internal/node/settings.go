package node

import (
	"context"
	"time"

	"github.com/quern-queue/quern/internal/store"
)

// settingsLife is how long a reading of the queues' settings is used. It bounds how late a pause takes effect.
const settingsLife = 400 * time.Millisecond

type settingsReading struct {
	until   time.Time
	byQueue map[string]store.QueueSettings
}

// QueueSettings returns the settings of the queues that have any, as they were a moment ago.
func (n *Node) QueueSettings(ctx context.Context) (map[string]store.QueueSettings, error) {
	last := n.settings.Load()
	if last != nil && time.Now().Before(last.until) {
		return last.byQueue, nil
	}
	start, life := time.Now(), settingsLife
	byQueue, err := n.Store.QueueSettings(ctx)
	if err != nil {
		return nil, err
	}
	for _, settings := range byQueue {
		if !settings.Ends.IsZero() {
			life = min(life, settings.Ends.Sub(start))
		}
	}
	n.settings.CompareAndSwap(last, &settingsReading{start.Add(life), byQueue}) // unless they were changed meanwhile
	return byQueue, nil
}

// SettingsChanged makes the node heed at once a change that its own process has committed.
func (n *Node) SettingsChanged() { n.settings.Store(new(settingsReading)) }
