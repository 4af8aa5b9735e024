package filestore

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

var errReadOnly, errNotFolder, errIsFolder error = windows.ERROR_WRITE_PROTECT, windows.ERROR_DIRECTORY, windows.ERROR_DIRECTORY_NOT_SUPPORTED

// networkFileSystem names the file system of path, unless it is local.
func networkFileSystem(path string) (string, error) {
	volume, err := windows.UTF16PtrFromString(filepath.VolumeName(path) + `\`)
	if err != nil || windows.GetDriveType(volume) != windows.DRIVE_REMOTE {
		return "", err
	}
	return "a remote drive", nil
}

// identity tells a file from its copies, or is empty.
func identity(file *os.File) string {
	var info windows.ByHandleFileInformation
	if windows.GetFileInformationByHandle(windows.Handle(file.Fd()), &info) != nil {
		return ""
	}
	return fmt.Sprintf("%d-%d", info.FileIndexHigh, info.FileIndexLow)
}
