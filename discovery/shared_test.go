package discovery

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCallersShareAFetchThatBeganAfterThemAndThatOneCannotAbort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s shared[int]
		release := make(chan struct{})
		count := func(ctx context.Context, last int) (int, *Attempt) { //nolint:unparam // the signature is get's
			<-release
			assert.NoError(t, ctx.Err())
			return last + 1, nil
		}
		var callers sync.WaitGroup
		call := func(ctx context.Context, want int) {
			since := time.Now()
			time.Sleep(time.Second)
			callers.Go(func() { assert.Equal(t, want, s.get(ctx, new(clock), since, count).value) })
			synctest.Wait()
		}
		call(t.Context(), 1)
		impatient, giveUp := context.WithCancel(t.Context())
		call(impatient, 0)
		for range 20 {
			call(t.Context(), 2)
		}
		release <- struct{}{}
		synctest.Wait()
		giveUp()
		synctest.Wait()
		close(release)
		callers.Wait()
		assert.Equal(t, 2, s.latest().value)
	})
}

func TestAFetchThatEveryoneLeftIsCancelledAndForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s shared[int]
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		got := s.get(ctx, new(clock), time.Time{}, func(ctx context.Context, _ int) (int, *Attempt) {
			<-ctx.Done()
			return 0, &Attempt{Err: ctx.Err()}
		})
		require.ErrorIs(t, got.failed, context.DeadlineExceeded)
		synctest.Wait()
		assert.Zero(t, s.latest())
	})
}
