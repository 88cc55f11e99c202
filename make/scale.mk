.PHONY: bench test-faults

bench: .tools/env .tools/bench build
	go test -p 1 -run '^$$' -bench . -benchtime 1x -timeout 90m ./...

test-faults: .tools/env
	go test -count=1 -v -parallel 4 -timeout 90m ./test/faults -schedules 200 -clusters 4
