package proc

func lowerAmbient() (done func()) { return func() {} }
