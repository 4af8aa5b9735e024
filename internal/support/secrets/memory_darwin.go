package secrets

// ProtectMemory has nothing to do on macOS, where only a debugger may read another process.
func ProtectMemory() error { return nil }
